// File → the model's pixels: upright, sRGB, alpha on white, stretched with an antialiased bilinear filter.

import { turned, withoutWebpOrientation } from "./orientation.js";

const MAX_MEGABYTES = 100;

/** Upright. The browser applies the colour profile when the photo is drawn. */
export async function decode(file) {
  if (file.size > MAX_MEGABYTES * 1e6) throw new Error(`This file is larger than the limit of ${MAX_MEGABYTES} MB.`);
  try {
    const { content, orientation } = await withoutWebpOrientation(file);
    return await turned(await createImageBitmap(content), orientation);
  } catch {
    throw new Error("This browser cannot read that file. Use a JPEG, PNG or WebP photo; only Safari reads HEIC.");
  }
}

/** The photo, or `box` in it (in whole pixels), as size×size×3 bytes of RGB. */
export function prepare(photo, size, box = { x: 0, y: 0, width: photo.width, height: photo.height }) {
  const { data, width, height } = reduce(photo, box, 2 * size);
  const narrowed = resampleAndTranspose(data, 4, width, height, size);
  return resampleAndTranspose(narrowed, 3, height, size, size);
}

/**
 * Halve the box while both its sides keep `keep` pixels. Browsers differ in how they shrink a picture, and
 * some skip pixels; but at exactly one half, a canvas averages each 2×2 block.
 */
function reduce(photo, box, keep) {
  let source = photo;
  let { x, y, width, height } = box;
  const canHalve = () => Math.min(width, height) >= 2 * keep;
  let context;
  do {
    const [newWidth, newHeight] = canHalve() ? [width >> 1, height >> 1] : [width, height];
    const canvas = Object.assign(document.createElement("canvas"), { width: newWidth, height: newHeight });
    context = canvas.getContext("2d", { colorSpace: "srgb", willReadFrequently: true });
    context.fillStyle = "white";
    context.fillRect(0, 0, newWidth, newHeight);
    context.drawImage(source, x, y, width, height, 0, 0, newWidth, newHeight);
    [source, x, y, width, height] = [canvas, 0, 0, newWidth, newHeight];
  } while (canHalve());
  return context.getImageData(0, 0, width, height);
}

/** Resample each row to `size` pixels, and write it as a column. Done twice, that resizes a picture. */
function resampleAndTranspose(source, channels, width, height, size) {
  const result = new Uint8Array(size * height * 3);
  for (let column = 0; column < size; column++) {
    const { first, weights } = triangle(column, width, size);
    for (let row = 0; row < height; row++) {
      let [red, green, blue] = [0.5, 0.5, 0.5]; // so that the store rounds
      for (let tap = 0, at = (row * width + first) * channels; tap < weights.length; tap++, at += channels) {
        red += weights[tap] * source[at];
        green += weights[tap] * source[at + 1];
        blue += weights[tap] * source[at + 2];
      }
      const to = (column * height + row) * 3;
      result[to] = red;
      result[to + 1] = green;
      result[to + 2] = blue;
    }
  }
  return result;
}

/** The weights of one output pixel. The triangle widens with the reduction, and that is the antialiasing. */
function triangle(index, from, to) {
  const scale = from / to;
  const reach = Math.max(scale, 1);
  const centre = (index + 0.5) * scale;
  const first = Math.max(0, Math.round(centre - reach));
  const end = Math.min(from, Math.round(centre + reach));
  const weight = (_, tap) => Math.max(0, 1 - Math.abs(first + tap + 0.5 - centre) / reach);
  const weights = Float64Array.from({ length: end - first }, weight);
  const total = weights.reduce((sum, value) => sum + value);
  return { first, weights: weights.map((value) => value / total) };
}
