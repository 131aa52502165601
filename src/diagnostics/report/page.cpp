#include "diagnostics/report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "diagnostics/report/chart.h"
#include "diagnostics/report/confusion_view.h"
#include "diagnostics/report/markup.h"

namespace surefit::html {

std::string_view embedded_text(std::string_view name);  // From cmake/Embed.cmake.

namespace {

/// Replaces each {{name}}, in one pass, so that what is put in is never searched.
std::string filled(std::string_view form, const std::map<std::string_view, std::string>& parts) {
  std::string html;
  for (std::size_t open = 0; (open = form.find("{{")) != std::string_view::npos;) {
    const std::size_t close = form.find("}}", open);
    html += form.substr(0, open);
    html += parts.at(form.substr(open + 2, close - open - 2));
    form.remove_prefix(close + 2);
  }
  return html.append(form);
}

std::string section(std::string_view id, std::string_view title, const std::string& body) {
  if (body.empty()) return "";
  return fmt::format(R"(<section id="{}"><h2>{}</h2><div>{}</div></section>)", id, title, body);
}

std::int64_t epochs_done(const RunRecord& run) {
  return run.epoch_seconds.empty() ? run.resumed_after : run.epoch_seconds.rbegin()->first + 1;
}

std::string status(const RunRecord& run) {
  if (run.outcome == RunRecord::Outcome::Failed) return R"(<b class="error">Failed</b>)";
  if (run.outcome == RunRecord::Outcome::Interrupted)
    return R"(<b class="warning">Interrupted</b>)";
  return fmt::format(R"(<b class="good">{}</b>)",
                     epochs_done(run) < run.epochs ? "Stopped early" : "Finished");
}

std::string summary(const RunRecord& run) {
  const std::int64_t done = epochs_done(run);
  std::string html = status(run) + " after ";
  html += done < run.epochs ? count(done) + " of " + counted(run.epochs, "epoch")
                            : counted(done, "epoch");
  if (run.resumed_after > 0) html += ", resumed after epoch " + count(run.resumed_after);
  if (!run.device.empty()) html += fmt::format(", on <b>{}</b>", text(run.device));
  if (!run.reason.empty()) html += fmt::format(" ({})", text(run.reason));
  return html + ".";
}

/// One for each metric with its validation, the loss first.
std::vector<Chart> metric_charts(const RunRecord& run) {
  std::map<std::string_view, Chart> by_name;
  for (const auto& [key, series] : run.metrics) {
    if (series.empty()) continue;
    const bool validates = key.starts_with("val_");
    const std::string_view name = std::string_view(key).substr(validates ? 4 : 0);
    Chart& chart = by_name.try_emplace(name, Chart{.title = name, .marks_lowest = name == "loss"})
                       .first->second;
    (validates ? chart.validation : chart.training) = &series;
  }
  by_name.erase("learning_rate");
  std::vector<Chart> charts;
  for (const auto& [name, chart] : by_name) {
    charts.insert(name == "loss" ? charts.begin() : charts.end(), chart);
  }
  return charts;
}

std::string tile(const std::string& label, const std::string& value, const std::string& note) {
  return fmt::format(R"(<div><dt>{}</dt><dd>{}</dd><dd class="note">{}</dd></div>)", label, value,
                     note);
}

/// The median. The first epoch also pays for warming up, so it counts only if it is the only one.
double seconds_per_epoch(const Series& epochs) {
  std::vector<double> seconds;
  for (const auto& [epoch, value] : epochs) seconds.push_back(value);
  if (seconds.size() > 1) seconds.erase(seconds.begin());
  std::ranges::sort(seconds);
  return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

std::string tiles(const RunRecord& run) {
  const auto last = [](const Series* series) { return number(series->rbegin()->second); };
  std::string html;
  for (const auto& [name, value] : run.scores) {
    const auto trivial = run.baseline.find(name);
    html +=
        tile(text(run.scored_set + " " + name), number(value),
             trivial == run.baseline.end() ? "" : number(trivial->second) + " for the baseline");
  }
  for (const Chart& chart : metric_charts(run)) {
    // The score is of the epoch that was kept, which need not be the last.
    if (run.scored_set == "validation" && run.scores.contains(std::string(chart.title))) continue;
    const std::string name = text(chart.title);
    html += chart.validation ? tile("validation " + name, last(chart.validation),
                                    chart.training ? last(chart.training) + " in training" : "")
                             : tile(name, last(chart.training), "in training");
  }
  if (!run.epoch_seconds.empty() && run.steps_per_epoch > 0) {
    html += tile(
        "median step",
        duration(seconds_per_epoch(run.epoch_seconds) / static_cast<double>(run.steps_per_epoch)),
        counted(run.steps_per_epoch, "step") + " an epoch");
  }
  return html + tile("wall time", duration(run.breakdown ? run.breakdown->wall() : run.seconds),
                     run.resumed_after > 0 ? "since resuming" : "with start-up");
}

std::string settings(const RunRecord& run) {
  std::string rows;
  for (const auto& [label, value] : run.settings)
    rows +=
        fmt::format(R"(<tr><th class="quiet">{}</th><td>{}</td></tr>)", text(label), text(value));
  return rows.empty() ? "" : R"(<table class="settings">)" + rows + "</table>";
}

std::string predictions(const Regression& regression) {
  if (regression.outputs.empty()) return "";
  const bool is_named = regression.names.size() == regression.outputs.size();
  std::string figures;
  for (std::size_t i = 0; i < regression.outputs.size(); ++i) {
    figures += figure(is_named                         ? regression.names[i]
                      : regression.outputs.size() == 1 ? "output"
                                                       : fmt::format("output {}", i),
                      regression.outputs[i]);
  }
  return fmt::format(
      R"(<p>{}, on {}. Exact ones lie on the diagonal.</p><div class="pair">{}</div>)",
      counted(regression.outputs[0].count, "prediction"), text(regression.data), figures);
}

std::string findings(const RunRecord& run) {
  std::vector<Finding> all = run.findings;
  if (!run.failure.empty()) all.push_back({"", Severity::Error, run.failure, ""});
  if (all.empty()) return R"(<p class="quiet">None.</p>)";
  std::ranges::stable_sort(all, std::greater(), &Finding::severity);
  std::string html;
  for (const Finding& finding : all) {
    html += fmt::format(
        R"(<li><div><b class="{0}">{0}</b> <code>{1}</code></div><div><p>{2}</p>{3}</div></li>)",
        to_string(finding.severity), text(finding.id), text(finding.message),
        finding.fix.empty() ? "" : "<p><b>Fix:</b> " + text(finding.fix) + "</p>");
  }
  return R"(<ul class="findings">)" + html + "</ul>";
}

std::string epoch_times(const Series& seconds) {
  const bool brief = seconds_per_epoch(seconds) < 1;
  Series times;
  for (const auto& [epoch, time] : seconds) times[epoch] = brief ? time * 1000 : time;
  return figure({.title = brief ? "training time, ms" : "training time, s",
                 .training = &times,
                 .from_zero = true});
}

std::string curves(const RunRecord& run) {
  std::string html;
  for (const Chart& chart : metric_charts(run)) html += figure(chart);
  // A callback's log of the rate has every epoch.
  const auto logged = run.metrics.find("learning_rate");
  const Series& rate = logged == run.metrics.end() ? run.learning_rate : logged->second;
  // The rate of very short epochs is read too seldom for a line to be true to it.
  constexpr std::int64_t kFewestRates = 20;
  const auto differs = [&](const auto& at) { return at.second != rate.begin()->second; };
  if (std::ssize(rate) >= std::min(kFewestRates, std::ssize(run.epoch_seconds) / 2) &&
      std::ranges::any_of(rate, differs)) {
    html += figure({.title = "learning rate", .training = &rate});
  }
  if (run.epoch_seconds.size() > 1) html += epoch_times(run.epoch_seconds);
  if (html.empty()) return R"(<p class="quiet">No epoch was completed.</p>)";
  return R"(<div class="charts">)" + html + "</div>";
}

/// A row of a table of times. Its bar is `solid` and then `light` seconds, where `longest` fills
/// it.
std::string time_row(std::string_view label, double solid, double light, double longest,
                     double whole) {
  return fmt::format(
      R"(<tr><th>{}</th><td class="bar"><i style="width:{:.2f}%"></i>)"
      R"(<i style="width:{:.2f}%"></i></td><td>{}</td><td class="quiet">{}</td></tr>)",
      text(label), 99.9 * solid / longest, 99.9 * light / longest, duration(solid + light),
      percent((solid + light) / whole));
}

std::string layer_times(std::vector<Breakdown::Layer> layers) {
  constexpr std::size_t kMostRows = 12;
  if (layers.size() > kMostRows) {
    Breakdown::Layer rest{.name = fmt::format("{} others", layers.size() - kMostRows + 1)};
    for (; layers.size() >= kMostRows; layers.pop_back()) {
      rest.forward += layers.back().forward;
      rest.backward += layers.back().backward;
    }
    layers.push_back(rest);
  }
  double whole = 0;
  double longest = 0;
  for (const Breakdown::Layer& layer : layers) {
    whole += layer.seconds();
    longest = std::max(longest, layer.seconds());
  }
  if (whole <= 0) return "";
  std::string rows;
  for (const Breakdown::Layer& layer : layers) {
    rows += time_row(layer.name, layer.forward, layer.backward, longest, whole);
  }
  return R"(<div><h3>Compute by layer <span class="quiet">forward, then backward</span></h3>)"
         R"(<table class="list">)" +
         rows + "</table></div>";
}

std::string times(const Breakdown& breakdown) {
  const double longest = std::ranges::max(breakdown.seconds);
  if (longest <= 0) return "";
  std::string rows;
  for (std::size_t i = 0; i < Breakdown::kParts.size(); ++i) {
    if (breakdown.seconds[i] <= 0) continue;
    rows +=
        time_row(Breakdown::kParts[i].label, breakdown.seconds[i], 0, longest, breakdown.wall());
  }
  const auto& [id, message, remedy] = breakdown.verdict;
  std::string html;
  if (!id.empty()) html += fmt::format("<p><b>{}:</b> {}</p>", text(id), text(message));
  if (!remedy.empty()) html += fmt::format(R"(<p class="quiet">{}</p>)", text(remedy));
  return html +
         fmt::format(
             R"(<div class="pair"><div><h3>Wall time</h3><table class="list">{}</table></div>{}</div>)",
             rows, layer_times(breakdown.layers));
}

}  // namespace

std::string page(const RunRecord& run) {
  const bool classifies = run.confusion && run.confusion->total > 0;
  return filled(
      embedded_text("page.html"),
      {{"model", text(run.model)},
       {"folder", text(run.folder)},
       {"parameters", counted(run.parameters, "parameter")},
       {"summary", summary(run)},
       {"tiles", tiles(run)},
       {"sections",
        section("findings", "Findings", findings(run)) +
            section("settings", "Settings", settings(run)) +
            section("curves", "Curves", curves(run)) +
            section("confusion", "Confusion", classifies ? confusion_view(*run.confusion) : "") +
            section("predictions", "Predictions",
                    run.regression ? predictions(*run.regression) : "") +
            section("time", "Time", run.breakdown ? times(*run.breakdown) : "")}});
}

}  // namespace surefit::html
