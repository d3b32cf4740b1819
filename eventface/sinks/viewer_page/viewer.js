const COLOURS = ["#f0e442", "#56b4e9", "#e69f00", "#00c88c", "#cc79a7"];
const CANVAS_WIDTH = 900, PERIOD_MS = 33, RETRY_MS = 1000;

const show = (id, text) => { document.getElementById(id).textContent = text; };

async function draw(figure, { jpeg, faces }) {
  const image = new Image();
  image.src = `data:image/jpeg;base64,${jpeg}`;
  await image.decode();
  const canvas = figure.querySelector("canvas"), zoom = CANVAS_WIDTH / image.width;
  canvas.width = CANVAS_WIDTH;
  canvas.height = image.height * zoom;
  const pen = canvas.getContext("2d");
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  pen.lineWidth = 3;
  pen.font = "20px system-ui, sans-serif";
  for (const face of faces) {
    const label = `#${face.track_id}  ${face.score.toFixed(2)}`;
    const left = Math.max(face.x * zoom - 1.5, 0), top = Math.max(face.y * zoom, 26);
    pen.strokeStyle = pen.fillStyle = COLOURS[(face.track_id - 1) % COLOURS.length];
    pen.strokeRect(face.x * zoom, face.y * zoom, face.w * zoom, face.h * zoom);
    pen.fillRect(left, top - 26, pen.measureText(label).width + 12, 26);
    pen.fillStyle = "black";
    pen.fillText(label, left + 6, top - 6);
  }
  figure.hidden = false;
}

async function refresh() {
  const state = await (await fetch("state")).json();
  const views = Object.entries(state.views);
  await Promise.all(views.map(([name, view]) => draw(document.getElementById(name), view)));
  const ids = new Set(views.flatMap(([, view]) => view.faces.map((face) => `#${face.track_id}`)));
  show("source", state.source);
  show("faces", [...ids].join(" ") || "none");
  show("rate", `${(state.rate / 1e6).toFixed(2)} M/s`);
  show("latency", state.latency_s === null ? "–" : `${(state.latency_s * 1e3).toFixed(1)} ms`);
  show("skipped", state.skipped_scans.toLocaleString());
  show("dropped", state.dropped_events.toLocaleString());
}

for (;;) {
  const running = await refresh().then(() => true, () => false);
  show("status", running ? "Running" : "Stopped");
  await new Promise((resume) => setTimeout(resume, running ? PERIOD_MS : RETRY_MS));
}
