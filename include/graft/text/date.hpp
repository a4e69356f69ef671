// The date that a chat template may write.
#pragma once

#include <array>
#include <ctime>
#include <string>
#include <string_view>

#include <graft/core/error.hpp>

namespace graft {

namespace detail {

inline constexpr const char* date_format = "%Y-%m-%d";

inline std::string format_time(const std::tm& time, std::string_view format) {
    std::array<char, 256> buffer{};
    return {buffer.data(), std::strftime(buffer.data(), buffer.size(), std::string{format}.c_str(), &time)};
}

/// The start of a day such as "2024-07-26", in no time zone; or the local time now, if `date` is empty.
inline std::tm time_at(const std::string& date) {
    std::tm time{};
    if (date.empty()) {
        const std::time_t now = std::time(nullptr);
        ::localtime_r(&now, &time);
        return time;
    }
    ::strptime(date.c_str(), date_format, &time);
    ::timegm(&time);  // Moves a day that its month lacks into the next, so that it no longer reads the same.
    require(format_time(time, date_format) == date, "'", date, "' is not a date such as 2024-07-26");
    return time;
}

}  // namespace detail

/// The local date, such as "2024-07-26".
inline std::string today() { return detail::format_time(detail::time_at(""), detail::date_format); }

}  // namespace graft
