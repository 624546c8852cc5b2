package oslo

import (
	"fmt"
	"slices"
	"strings"
)

const maxWarnings = 100

// Warnings lists what probably does not mean what its writer intended: lines that oslo.config
// would silently ignore or misread. In the sections named complete, every option is declared, so
// any other is reported too.
func (c *Conf) Warnings(complete ...string) []string {
	intended := make(map[name]name, len(c.options))
	for n := range c.options {
		intended[loosen(n)] = n
	}
	warnings := slices.Clone(c.warnings)
	if len(c.assignments) == 0 {
		return append(warnings, "the configuration file is missing or sets nothing; name it with --config-file")
	}
	add := func(a assignment, format string, args ...any) {
		warnings = append(warnings, a.place()+": "+fmt.Sprintf(format, args...))
	}
	for _, a := range c.assignments {
		if len(warnings) >= maxWarnings {
			break
		}
		written := name{a.section, a.key}
		switch n, known := intended[loosen(written)]; {
		case known && n != written:
			add(a, "%s is ignored, as by oslo.config; the spelling is %s", written, n)
		case !known && slices.Contains(complete, a.section):
			add(a, "[%s] has no such option", a.section)
		}
		for _, line := range a.lines[1:] {
			a.line++
			key, _, _ := splitAssignment(line)
			_, option := intended[loosen(name{a.section, key})]
			header := strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]")
			if (option || header) && len(warnings) < maxWarnings {
				add(a, "this line is indented, so it only continues the value above it; remove the indentation")
			}
		}
	}
	return warnings
}

// loosen removes the differences that people overlook: letter case, spaces, - for _.
func loosen(n name) name {
	loose := func(text string) string { return strings.ReplaceAll(strings.ToLower(trim(text)), "-", "_") }
	return name{loose(n.section), loose(n.option)}
}
