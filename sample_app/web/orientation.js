// Browsers turn a JPEG by its EXIF orientation, but only some turn a WebP. So that one is hidden from them, and done here.

const ORIENTATION_TAG = 0x0112;
// For each orientation from 2 to 8: the canvas transform, without its shift.
const TURNS = [[-1, 0, 0, 1], [-1, 0, 0, -1], [1, 0, 0, -1], [0, 1, 1, 0], [0, 1, -1, 0], [0, -1, -1, 0], [0, -1, 1, 0]];

export async function withoutWebpOrientation(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const view = new DataView(bytes.buffer);
  const word = (at) => String.fromCharCode(...bytes.subarray(at, at + 4));
  for (let at = 12; word(8) === "WEBP" && at + 8 < bytes.length; at += 8 + ((view.getUint32(at + 4, true) + 1) >>> 1) * 2) {
    if (word(at) !== "EXIF") continue;
    const tiff = at + 8 + (word(at + 8) === "Exif" ? 6 : 0);
    const little = word(tiff).startsWith("II");
    const first = tiff + 8 <= bytes.length ? tiff + view.getUint32(tiff + 4, little) + 2 : Infinity;
    const end = first <= bytes.length ? Math.min(first + 12 * view.getUint16(first - 2, little), bytes.length - 11) : 0;
    for (let entry = first; entry < end; entry += 12) {
      if (view.getUint16(entry, little) !== ORIENTATION_TAG) continue;
      const orientation = view.getUint16(entry + 8, little);
      view.setUint16(entry + 8, 1, little);
      return { content: new Blob([bytes]), orientation };
    }
  }
  return { content: file, orientation: 1 };
}

export async function turned(photo, orientation) {
  const turn = TURNS[orientation - 2];
  if (!turn) return photo;
  const [width, height] = turn[0] ? [photo.width, photo.height] : [photo.height, photo.width];
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(...turn, width / 2, height / 2);
  context.drawImage(photo, -photo.width / 2, -photo.height / 2);
  photo.close();
  return createImageBitmap(canvas);
}
