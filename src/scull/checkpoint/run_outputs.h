#pragma once

#include <string>
#include <string_view>

/// The files that a run writes beside its checkpoints, and how to know them from a user's own.
namespace scull {

inline constexpr std::string_view kReportFile = "report.html";
inline constexpr std::string_view kEventsFile = "events.out.tfevents.scull";

/// Appends a comment with the page's checksum.
std::string seal_page(const std::string& page);

/// Whether the text is, byte for byte, something that `seal_page` returned.
bool is_sealed_page(std::string_view text);

}  // namespace scull
