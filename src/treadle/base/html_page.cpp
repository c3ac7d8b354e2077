#include "treadle/base/html_page.h"

#include "treadle/base/format.h"
#include "treadle/base/markup.h"

namespace treadle {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { max-width: 1100px; margin: 2em auto; padding: 0 1em; color: #1f2933; background: #fff; }
body { font: 15px/1.5 system-ui, sans-serif; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; }
h2 { margin: 1.6em 0 0; text-transform: capitalize; }
dl { display: grid; grid-template-columns: max-content auto; gap: 0 1.5em; }
dd { margin: 0; }
dt, th, .note { color: #52606d; }
.loss { padding: .5em .8em; border-left: 4px solid #d99a00; background: #fff8e1; }
.wide { overflow-x: auto; }
svg { display: block; min-width: 800px; overflow: visible; }
table { width: 100%; margin-top: 1em; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .6em; border-bottom: 1px solid #e4e7eb; text-align: right; white-space: nowrap; }
tr > :first-child { text-align: left; }
tr.worst { background: #fff8e1; }
)";

}  // namespace

std::string html_element(std::string_view tag, std::string_view text, std::string_view attributes) {
  return formatted("<{0}{1}>{2}</{0}>", tag, attributes, escape_markup(text));
}

std::string html_page(std::string_view title, std::string_view body, std::string_view style) {
  return formatted("{}{}</style>\n{}\n{}\n{}</html>\n", head, style, html_element("title", title),
                   html_element("h1", title), body);
}

}  // namespace treadle
