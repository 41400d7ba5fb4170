// Streams and regular expressions look up the locale's facets, which two C++ runtimes can number differently.
#include <regex>
#include <sstream>

extern "C" int work() {
    std::stringstream text;
    text << "answer " << 42 << ' ' << 0.5;
    std::string line = text.str();
    std::smatch found;
    int answer = 0;
    if (std::regex_search(line, found, std::regex("[0-9]+"))) std::istringstream(found.str()) >> answer;
    return answer;
}
