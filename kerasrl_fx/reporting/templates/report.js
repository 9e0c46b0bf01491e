"use strict";

const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const sum = (values) => values.reduce((total, value) => total + value, 0);
const running = (steps) => { let total = 0; return steps.map((step) => (total += step)); };
const stamp = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19);
const shifted = (day, by) => stamp(Date.parse(day) / 1000 + by * 86400).slice(0, 10);

const PLOTLY = { responsive: true, displayModeBar: false, doubleClick: false, showTips: false };
const CLOSES_IN_VIEW = 100; // at least: the price chart shows as many days as that takes
const byTouch = matchMedia("(pointer: coarse)").matches; // then a drag must scroll the page
const boxes = all("input[name=strategy]"), pairs = all("select[name=pair]");
let data, shownDay, latestChoice;

function unpack(id) {
  const bytes = Uint8Array.from(atob($(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** The chosen strategies, and the chosen dates as places in data.days. The last is `to - 1`. */
function choice() {
  const [first, last] = [$("from").value || data.days[0], $("to").value || data.days.at(-1)].sort();
  const from = Math.min(data.days.filter((day) => day < first).length, data.days.length - 1);
  const to = Math.max(data.days.filter((day) => day <= last).length, from + 1);
  return { strategies: data.strategies.filter((_, place) => boxes[place].checked), from, to };
}

function chooseDates(first, last) {
  $("from").value = first < data.days[0] ? data.days[0] : first;
  $("to").value = last > data.days.at(-1) ? data.days.at(-1) : last;
  return draw();
}

function layout(own, message) {
  const annotations = message ? [{ text: message, showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 }] : [];
  return {
    template: { layout: data.look },
    height: 280,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    dragmode: !byTouch && own.xaxis.type === "date" && "zoom",
    annotations,
    ...own,
    yaxis: { ...own.yaxis, fixedrange: true, visible: !message },
  };
}

// The charts that charts.py describes

/** A `Sum` over the chosen dates. A day of a failed fold is null, and leaves a gap. */
function points({ how, scale, daily }, { from, to }) {
  const rows = daily.map((row) => row.slice(from, to));
  if (how === "total") return { y: rows.map((row) => sum(row) / scale) };
  const curves = rows.map((row) => {
    let peak = 0;
    const curve = running(row).map((total) => (how === "drawdown" ? total - (peak = Math.max(peak, total)) : total));
    return [0, ...curve.map((value, day) => (row[day] === null ? NaN : value / scale))];
  });
  const across = (values) => (how === "min" || how === "max" ? Math[how](...values) : sum(values) / values.length);
  return {
    x: [shifted(data.days[from], -1), ...data.days.slice(from, to)],
    y: curves[0].map((_, day) => across(curves.map((curve) => curve[day]))),
  };
}

async function drawChart(plot, chart, chosen) {
  const among = (strategies, trace) => strategies.some(({ name }) => trace.strategies.includes(name));
  const traces = chart.traces
    .filter((trace) => among(chosen.strategies, trace) || !among(data.strategies, trace))
    .map(({ style, y }) => ({ ...structuredClone(style), ...(y && points(y, chosen)) }));
  const own = structuredClone(chart.layout);
  if (own.xaxis.type === "date") {
    const room = chart.traces[0].y ? 0 : Math.ceil((chosen.to - chosen.from) / 50); // for dots at either end
    own.xaxis.range = [shifted(data.days[chosen.from], -1 - room), shifted(data.days[chosen.to - 1], room)];
    if (chosen.to - chosen.from < 5) own.xaxis.dtick = 86400e3;
  }
  await Plotly.react(plot, traces, layout(own, !traces.length && "None of the chosen strategies has this."), PLOTLY);
  plot.removeAllListeners("plotly_relayout");
  plot.on("plotly_relayout", ({ "xaxis.range[0]": first, "xaxis.range[1]": last }) => {
    if (first) chooseDates(first.slice(0, 10), last.slice(0, 10));
  });
}

// The price chart

/** The pair's tape, how many days it shows at once, and the days on which each chosen strategy has fills. */
function priceView({ strategies, from, to }) {
  const tape = data.tapes[pairs[0].selectedIndex];
  const traders = strategies.filter(({ name }) => Object.hasOwn(tape.fills, name));
  const days = Array.from({ length: to - from }, (_, day) => from + day);
  const busy = traders.map(({ name }) => days.filter((day) => tape.fills[name].starts[day + 1] > tape.fills[name].starts[day]));
  return { tape, traders, busy, span: Math.ceil((CLOSES_IN_VIEW * data.days.length) / tape.seconds.length) };
}

function fillTraces(tape, { name, label, colour }, first, last) {
  const fills = tape.fills[name];
  const between = (from, to) => Array.from({ length: fills.starts[to] - fills.starts[from] }, (_, i) => fills.starts[from] + i);
  const shown = between(first, last);
  const marks = {
    name: label,
    mode: "markers",
    x: shown.map((i) => stamp(fills.seconds[i])),
    y: shown.map((i) => fills.prices[i] / tape.scale),
    text: shown.map((i) => {
      const units = fills.units[i], reason = fills.reasons[i].replace("_", " ");
      return `${reason && reason + ": "}${units > 0 ? "bought" : "sold"} ${Math.abs(units).toLocaleString("en")}`;
    }),
    hovertemplate: "%{text} at %{y}",
    marker: {
      color: colour,
      size: shown.length > 200 ? 6 : 11,
      line: { color: "#fff", width: 0.5 },
      symbol: shown.map((i) => (fills.units[i] > 0 ? "triangle-up" : "triangle-down")),
    },
  };
  const held = [];
  for (let day = first; day < last; day++) {
    if (tape.starts[day + 1] > tape.starts[day]) held.push([tape.seconds[tape.starts[day]], fills.opening[day]]);
    held.push(...between(day, day + 1).map((i) => [fills.seconds[i], fills.positions[i]]));
  }
  held.sort((one, other) => one[0] - other[0]);
  if (held.length) held.push([tape.seconds[tape.starts[last] - 1], held.at(-1)[1]]);
  const position = {
    name: `${label} holds`,
    yaxis: "y2",
    x: held.map(([seconds]) => stamp(seconds)),
    y: held.map(([, units]) => units),
    mode: "lines",
    line: { color: colour, width: 1.4, shape: "hv" },
  };
  return fills.every > 1 ? [marks] : [marks, position]; // a line through some fills would show positions never held
}

/** Without a wanted day it stays where it is, if there are trades, or else goes to the best strategy's first. */
function drawPrice(wanted) {
  const chosen = choice(), { tape, traders, busy, span } = priceView(chosen);
  shownDay = wanted ?? (busy.flat().includes(shownDay) ? shownDay : (busy.flat()[0] ?? chosen.from));
  const last = Math.min(shownDay + span, chosen.to), first = Math.max(last - span, chosen.from);
  const [from, to] = [tape.starts[first], tape.starts[last]];
  const closes = {
    name: "bid",
    mode: "lines",
    x: tape.seconds.slice(from, to).map(stamp),
    y: tape.prices.slice(from, to).map((price) => price / tape.scale),
    line: { color: "#566070", width: 1 },
  };
  const field = { value: data.days[shownDay], min: data.days[chosen.from], max: data.days[chosen.to - 1] };
  if (document.activeElement !== $("day")) Object.assign($("day"), field); // or it would change under the keys
  const show = (day) => () => drawPrice(day);
  const traded = busy.flat().sort((one, other) => one - other);
  const earlier = traded.findLast((day) => day < first), later = traded.find((day) => day >= last);
  Object.assign($("earlier"), { disabled: earlier === undefined, onclick: show(Math.max(earlier - span + 1, chosen.from)) });
  Object.assign($("later"), { disabled: later === undefined, onclick: show(later) });
  $("thinned").textContent = traders
    .filter(({ name }) => tape.fills[name].every > 1)
    .map(({ name }) => `Of ${name}, only one fill in ${tape.fills[name].every} is marked and no position: trades.csv has them all.`)
    .join(" ");
  const own = {
    height: 440,
    hoversubplots: "axis",
    hoverdistance: 6,
    dragmode: false,
    grid: { rows: 2, columns: 1, pattern: "coupled" },
    xaxis: { type: "date", anchor: "y2", title: { text: "time in UTC" }, hoverformat: "%a %Y-%m-%d %H:%M UTC" },
    yaxis: { domain: [0.28, 1], title: { text: pairs[0].value.replaceAll("<", "&lt;") }, hoverformat: ".7~g", zeroline: false },
    yaxis2: { domain: [0, 0.2], title: { text: "units" }, hoverformat: ",", fixedrange: true },
  };
  const traces = [closes, ...traders.reverse().flatMap((strategy) => fillTraces(tape, strategy, first, last))]; // best on top
  return Plotly.react("price", traces, layout(own, from === to && "This pair has no prices on this day."), PLOTLY);
}

// The page

async function draw() {
  const chosen = (latestChoice = choice()), main = document.querySelector("main");
  main.ariaBusy = "true";
  for (const list of all(".folds")) list.hidden = !chosen.strategies.some(({ name }) => name === list.dataset.strategy);
  for (const fold of all(".folds li")) {
    fold.hidden = fold.dataset.to < data.days[chosen.from] || fold.dataset.from > data.days[chosen.to - 1];
  }
  for (const figure of all("figure[data-pair]")) figure.hidden = !["", pairs[0].value].includes(figure.dataset.pair);
  const drawings = new Map(all(".plot").map((plot, place) => [plot, () => drawChart(plot, data.charts[place], chosen)]));
  drawings.set($("price"), drawPrice);
  const distance = (plot) => Math.abs(plot.getBoundingClientRect().top);
  // The nearest chart comes first, and the page answers keys and clicks between one and the next.
  for (const plot of [...drawings.keys()].filter((each) => each.offsetParent).sort((one, other) => distance(one) - distance(other))) {
    await drawings.get(plot)();
    await new Promise((resolve) => setTimeout(resolve));
    if (chosen !== latestChoice) return;
  }
  main.ariaBusy = "false";
}

function listen() {
  const chooseStrategies = (wanted) => { boxes.forEach((box, place) => (box.checked = wanted(place))); draw(); };
  $("choice").onchange = draw;
  $("only-best").onclick = () => chooseStrategies((place) => place === 0);
  $("all-strategies").onclick = () => chooseStrategies(() => true);
  $("all-days").onclick = () => chooseDates(data.days[0], data.days.at(-1));
  for (const select of pairs) select.onchange = () => { pairs.forEach((other) => (other.value = select.value)); draw(); };
  $("day").onchange = ({ target }) => {
    if (!target.value || !target.validity.valid) return; // it is still being typed
    drawPrice(data.days.findIndex((day) => day >= target.value));
  };
}

async function start() {
  const script = document.createElement("script");
  [script.text, data] = await Promise.all([unpack("packed-plotly").text(), unpack("packed-data").json()]);
  document.head.append(script);
  for (const series of data.tapes.flatMap((tape) => [tape, ...Object.values(tape.fills)])) {
    series.seconds = running(series.seconds);
    series.prices = running(series.prices);
  }
  listen();
  draw();
}

start();
