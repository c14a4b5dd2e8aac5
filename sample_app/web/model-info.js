// The classes, threshold, size and retake reasons that travel inside a .tflite file. LiteRT.js cannot read metadata.

const KEY = "cofida_mobile";
const NEWEST_FORMAT = 3;
const RESIZE_RULE = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter";

// Field numbers in the TFLite schema.
const MODEL = { buffers: 4, metadata: 6 };
const METADATA = { name: 0, buffer: 1 };
const BUFFER = { data: 0 };

/** Its message is meant for the user. */
export class ModelError extends Error {}

export function readInfo(model) {
  const text = metadata(model, KEY);
  if (!text) throw new ModelError("This is not a model that cofida-mobile exported.");
  const info = JSON.parse(text);
  if (info.format > NEWEST_FORMAT) throw new ModelError("The model is newer than this app.");
  if (info.resize !== RESIZE_RULE) throw new ModelError(`This app cannot prepare photos by the rule “${info.resize}”.`);
  return info;
}

function metadata(model, key) {
  const decoder = new TextDecoder();
  if (decoder.decode(model.subarray(4, 8)) !== "TFL3") return null;
  const view = new DataView(model.buffer, model.byteOffset, model.byteLength);
  const uint32 = (at) => view.getUint32(at, true);
  const follow = (at) => at + uint32(at);

  /** Where a table's field lies, or 0 if it is absent. */
  function field(table, number) {
    const layout = table - view.getInt32(table, true);
    const slot = 4 + 2 * number;
    const offset = slot < view.getUint16(layout, true) ? view.getUint16(layout + slot, true) : 0;
    return offset && table + offset;
  }
  function tables(at) {
    const start = follow(at);
    return at ? Array.from({ length: uint32(start) }, (_, index) => follow(start + 4 + 4 * index)) : [];
  }
  function text(at) {
    const start = follow(at);
    return at ? decoder.decode(model.subarray(start + 4, start + 4 + uint32(start))) : "";
  }

  const root = follow(0);
  const entry = tables(field(root, MODEL.metadata)).find((table) => text(field(table, METADATA.name)) === key);
  if (!entry) return null;
  const buffer = tables(field(root, MODEL.buffers))[uint32(field(entry, METADATA.buffer))];
  return text(field(buffer, BUFFER.data));
}
