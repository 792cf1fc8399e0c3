// Shows the time and value of the plotted point nearest to the pointer. A point is [x, y, text].
document.addEventListener("pointermove", (event) => {
  for (const viewer of document.querySelectorAll(".viewer")) {
    const points = viewer.contains(event.target) ? JSON.parse(viewer.dataset.points) : [];
    const marker = viewer.querySelector(":scope > i");
    const label = viewer.querySelector(":scope > output");
    marker.hidden = label.hidden = points.length === 0;
    if (label.hidden) continue;

    const box = viewer.getBoundingClientRect();
    // The vertical distance only separates points within a few pixels, so that a narrow spike can be selected.
    const getDistance = ([x, y]) =>
      Math.abs(box.left + x * box.width - event.clientX) + 0.02 * Math.abs(box.top + y * box.height - event.clientY);
    const [x, y, text] = points.reduce((nearest, point) => (getDistance(point) < getDistance(nearest) ? point : nearest));
    label.textContent = text;
    marker.style.left = label.style.left = `${100 * x}%`;
    marker.style.top = label.style.top = `${100 * y}%`;
    label.style.translate = `${x > 0.6 ? "calc(-100% - 10px)" : "10px"} -50%`;
  }
});
