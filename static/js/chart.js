// <time-chart>: lines over time, drawn by uPlot from the JSON in `data-chart`.
"use strict";

class TimeChart extends HTMLElement {
  static observedAttributes = ["data-chart"];
  static HEIGHT = 150;
  static BYTE_STEPS = Array.from({ length: 44 }, (_, power) => 2 ** power);

  #plot;
  #chart;

  attributeChangedCallback() {
    this.#chart = JSON.parse(this.dataset.chart);
    this.#plot?.setData(this.#columns());
  }

  connectedCallback() {
    if (this.#plot) return;
    this.#plot = new uPlot(this.#options(), this.#columns(), this);
    new ResizeObserver(() => this.#plot.setSize({ width: this.clientWidth, height: TimeChart.HEIGHT })).observe(this);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#plot.redraw());
  }

  // A stretch without samples is when the sandbox was stopped, and shows as a gap.
  #columns() {
    const { times, series, from, to } = this.#chart;
    const longest = Math.max(15, (to - from) / 100);
    const rows = times.flatMap((time, index) => {
      const row = [time, ...Object.values(series).map((values) => values[index])];
      return time - times[index - 1] > longest ? [row.map((_, column) => (column ? null : time - 1)), row] : [row];
    });
    return rows[0].map((_, column) => rows.map((row) => row[column]));
  }

  #format(value) {
    const { unit } = this.#chart;
    if (value === null) return "–";
    if (unit === "cores") return String(Number(value.toFixed(2)));
    const power = Math.max(Math.floor(Math.log2(value || 1) / 10), 0);
    return `${Number((value / 1024 ** power).toFixed(1))} ${["", "K", "M", "G", "T"][power]}${unit}`;
  }

  // A canvas cannot resolve light-dark(), so the element's own colours carry the tokens.
  #options() {
    const colour = (property) => () => getComputedStyle(this)[property];
    const axis = { stroke: colour("color"), font: "11px Inter", ticks: { show: false } };
    const lines = Object.keys(this.#chart.series).map((label, index) => ({
      label,
      width: 1.5,
      stroke: colour("caretColor"),
      fill: index ? undefined : colour("outlineColor"),
      dash: index ? [4, 4] : undefined,
      value: (_, value) => this.#format(value),
    }));

    return {
      width: this.clientWidth,
      height: TimeChart.HEIGHT,
      cursor: { y: false, drag: { x: false } },
      series: [{ value: "{HH}:{mm}:{ss}" }, ...lines],
      scales: {
        x: { range: () => [this.#chart.from, this.#chart.to] },
        y: { range: (_, __, most) => [0, Math.max(this.#chart.limit ?? 4096, most)] },
      },
      axes: [
        { ...axis, size: 24, values: "{HH}:{mm}", space: 70, incrs: [60, 300, 900, 3600, 10800, 21600], grid: { show: false } },
        {
          ...axis,
          size: 62,
          incrs: this.#chart.unit === "cores" ? undefined : TimeChart.BYTE_STEPS,
          values: (_, values) => values.map((value) => this.#format(value)),
          grid: { stroke: colour("borderTopColor"), width: 1 },
        },
      ],
    };
  }
}

customElements.define("time-chart", TimeChart);
