#include "command.h"

#include <utility>

namespace ferrule::cli {

Option flag_option(std::string name, bool& target, std::string help, bool value) {
  return {std::move(name), "", std::move(help),
          [&target, value](const std::string& /*text*/) { target = value; }, Option::Count::flag};
}

Option text_option(std::string name, std::string value_name, std::string& target,
                   std::string help) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& text) {
            if (text.empty()) fail(ErrorCode::invalid_argument, "the value is empty");
            target = text;
          }};
}

Option repeated_option(std::string name, std::string value_name, std::vector<std::string>& target,
                       std::string help) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& text) { target.push_back(text); }, Option::Count::any};
}

}  // namespace ferrule::cli
