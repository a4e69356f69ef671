#include "loss_curve.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "console.hpp"

namespace graft::cli {
namespace {

constexpr Index max_curve_points = 400;
constexpr double plot_left = 64, plot_right = 768, plot_top = 72, plot_bottom = 396;
constexpr std::string_view training_colour = "#2563eb", held_out_colour = "#d9480f";

/// Text that stays text in XML, cut between two characters where it would not fit.
std::string svg_title(std::string_view title) {
    constexpr std::size_t max_bytes = 80;
    std::string text = harmless(title);
    if (std::size_t end = max_bytes; text.size() > end) {
        while ((static_cast<unsigned char>(text[end]) & 0xc0) == 0x80) --end;
        text.replace(end, text.size(), "…");
    }
    using Escape = std::pair<std::string_view, std::string_view>;
    for (const auto& [from, to] :
         {Escape{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\xef\xbf\xbe", "?"}, {"\xef\xbf\xbf", "?"}}) {
        for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
            text.replace(at, from.size(), to);
        }
    }
    return text;
}

/// 1, 2 or 5 times a power of ten, so that a range has about five ticks.
double tick_spacing(double range) {
    const double power = std::pow(10, std::floor(std::log10(range / 6)));
    for (const double factor : {1, 2, 5}) {
        if (range <= 6 * factor * power) return factor * power;
    }
    return 10 * power;
}

class Plot {
public:
    Plot(Index steps, double least, double most) : steps_(steps) {
        spacing_ = tick_spacing(std::max({most - least, std::abs(most) / 100, 1e-6}));
        lowest_ = std::floor(least / spacing_);
        intervals_ = std::max(1, static_cast<int>(std::ceil(most / spacing_) - lowest_));
    }

    std::string axes() const {
        std::string svg;
        for (int i = 0; i <= intervals_; ++i) {
            const double loss = (lowest_ + i) * spacing_;
            svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="{}"/>)", plot_left, y(loss), plot_right,
                               i == 0 ? "#9ca3af" : "#e5e7eb");
            svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.4g}</text>)", plot_left - 8, y(loss) + 4,
                               loss) +
                   '\n';
        }
        const Index spacing = std::max<Index>(1, std::llround(tick_spacing(static_cast<double>(steps_))));
        for (Index step = 0; step <= steps_; step += spacing) {
            const double at = x(static_cast<double>(step));
            svg += fmt::format(R"(<path d="M{:.1f} {}v5" stroke="#9ca3af"/>)", at, plot_bottom);
            svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", at, plot_bottom + 20,
                               with_commas(step)) +
                   '\n';
        }
        return svg;
    }

    std::string line(const std::vector<LossCurve::Point>& points, std::string_view colour, bool dotted) const {
        std::string places, dots;
        for (const LossCurve::Point& point : points) {
            places += fmt::format("{:.1f},{:.1f} ", x(point.step), y(point.loss));
            if (!dotted) continue;
            dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"/>)", x(point.step), y(point.loss),
                                points.size() > 50 ? 1.5 : 3.5, colour);
        }
        return fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5" )"
                           R"(stroke-linejoin="round"/>{})",
                           places, colour, dots) +
               '\n';
    }

private:
    double x(double step) const { return std::lerp(plot_left, plot_right, step / static_cast<double>(steps_)); }
    double y(double loss) const { return std::lerp(plot_bottom, plot_top, (loss / spacing_ - lowest_) / intervals_); }

    Index steps_;
    double spacing_;  // of the ticks of the loss
    double lowest_;   // in units of spacing_
    int intervals_;
};

std::string legend_entry(double x, std::string_view colour, std::string_view name) {
    return fmt::format(R"(<path d="M{} 50h18" stroke="{}" stroke-width="3"/><text x="{}" y="54">{}</text>)", x, colour,
                       x + 24, name) +
           '\n';
}

}  // namespace

LossCurve::LossCurve(Index steps) : steps_(steps), steps_per_point_(ceil_div(steps, max_curve_points)) {}

void LossCurve::add(Series series, Index step, double loss) {
    if (!std::isfinite(loss) || step < 1 || step > steps_) return;
    std::vector<Point>& points = series == Series::training ? training_ : held_out_;
    const auto place = [&](double at) { return (static_cast<Index>(at) - 1) / steps_per_point_; };
    if (points.empty() || place(points.back().step) < place(static_cast<double>(step))) points.emplace_back();
    Point& point = points.back();
    const auto count = static_cast<double>(++point.count);
    point.step += (static_cast<double>(step) - point.step) / count;
    point.loss += (loss - point.loss) / count;
}

std::string LossCurve::svg(std::string_view title) const {
    std::vector<double> losses;
    for (const auto* points : {&training_, &held_out_}) {
        for (const Point& point : *points) losses.push_back(point.loss);
    }
    if (losses.empty()) losses = {0, 1};
    const Plot plot{steps_, std::ranges::min(losses), std::ranges::max(losses)};

    std::string svg = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="800" height="450" viewBox="0 0 800 450" role="img" )"
        R"(font-family="sans-serif" font-size="12" fill="#374151">
<title>{0}</title>
<rect width="800" height="450" fill="#fff"/>
<text x="{1}" y="30" font-size="15" font-weight="bold" fill="#111827">{0}</text>
<text x="{2}" y="438" text-anchor="middle">step</text>
)",
        svg_title(title), plot_left, (plot_left + plot_right) / 2);
    const std::string mean = steps_per_point_ > 1 ? ", mean of " + counted(steps_per_point_, "step") : "";
    svg += plot.axes() + plot.line(training_, training_colour, training_.size() == 1);
    svg += legend_entry(plot_left + (held_out_.empty() ? 0 : 130), training_colour, "training loss" + mean);
    if (!held_out_.empty()) {
        svg += plot.line(held_out_, held_out_colour, true) + legend_entry(plot_left, held_out_colour, "held-out loss");
    }
    return svg + "</svg>\n";
}

}  // namespace graft::cli
