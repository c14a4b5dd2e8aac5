// Shows a photo with a frame that can be moved and tightened. The frame keeps the photo's shape.

const PREVIEW_PIXELS = 900;
const MAX_ZOOM = 8;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Fires "input" while the frame moves, and "change" when it comes to rest. */
export class Framer extends EventTarget {
  #canvas;
  #frame;
  #zoom;
  #photo;
  #centre;

  constructor(stage, zoom) {
    super();
    this.#canvas = stage.querySelector("canvas");
    this.#frame = stage.querySelector(".frame");
    this.#zoom = zoom;

    const follow = (event) => {
      const { left, top, width, height } = stage.getBoundingClientRect();
      this.#moveTo((event.clientX - left) / width, (event.clientY - top) / height);
    };
    const rest = () => this.dispatchEvent(new Event("change"));
    // A finger that moves is scrolling the page, so only a tap or a mouse moves the frame.
    stage.addEventListener("pointermove", (event) => event.pointerType === "mouse" && event.buttons && follow(event));
    stage.addEventListener("pointerdown", (event) => event.pointerType === "mouse" && stage.setPointerCapture(event.pointerId));
    stage.addEventListener("click", (event) => {
      follow(event);
      rest();
    });
    stage.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const [right, down] = ARROWS[event.key];
      const { x, y, side } = this.#shares;
      this.#moveTo(x + side * (0.5 + right / 10), y + side * (0.5 + down / 10));
      rest();
    });
    zoom.addEventListener("input", () => this.#moveTo(...this.#centre));
    zoom.addEventListener("change", rest);
    zoom.addEventListener("pointerup", rest); // a slider let go where it began fires no "change"
  }

  /** The frame starts as the whole photo, and never holds fewer than `smallest` pixels a side. */
  show(photo, smallest) {
    this.#photo = photo;
    const scale = PREVIEW_PIXELS / Math.max(photo.width, photo.height);
    const [width, height] = [photo.width, photo.height].map((side) => Math.ceil(side * scale));
    Object.assign(this.#canvas, { width, height }).getContext("2d").drawImage(photo, 0, 0, width, height);
    const max = Math.min(MAX_ZOOM, Math.max(1, Math.min(photo.width, photo.height) / smallest));
    Object.assign(this.#zoom, { max, value: 1, disabled: max === 1 });
    this.#moveTo(0.5, 0.5);
  }

  /** In whole pixels of the photo. */
  get box() {
    const { x, y, side } = this.#shares;
    const { width, height } = this.#photo;
    return {
      x: Math.floor(x * width),
      y: Math.floor(y * height),
      width: Math.floor(side * width),
      height: Math.floor(side * height),
    };
  }

  get #shares() {
    const side = 1 / this.#zoom.valueAsNumber;
    const [x, y] = this.#centre.map((centre) => Math.min(Math.max(centre - side / 2, 0), 1 - side));
    return { x, y, side };
  }

  #moveTo(...centre) {
    this.#centre = centre;
    const { x, y, side } = this.#shares;
    const percent = (share) => `${100 * share}%`;
    Object.assign(this.#frame.style, { left: percent(x), top: percent(y), width: percent(side), height: percent(side) });
    this.dispatchEvent(new Event("input"));
  }
}
