// Package oslo reads configuration as OpenStack's oslo.config does: the same files in the same
// order, the same syntax, OS_SECTION__OPTION overrides and $name substitution.
package oslo

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// DefaultSection is the one section whose name is case-sensitive, and where $name is looked up last.
const DefaultSection = "DEFAULT"

// Option declares an option.
type Option struct {
	Name       string
	Default    string
	Deprecated string // an older name
	Secret     bool   // no part of the value may appear in a message
}

// Conf is a set of parsed files. Reading a bad value gives the zero value and is reported by Err.
type Conf struct {
	assignments []assignment
	last        map[name]int // index of an option's last assignment
	options     map[name]Option
	expansions  map[name]*expansion
	expanded    int // bytes that substitution has produced
	warnings    []string
	err         error
}

type name struct{ section, option string }

func (n name) String() string { return "[" + n.section + "] " + n.option }

// Read parses files; later ones override earlier ones.
func Read(files []string) (*Conf, error) {
	c := &Conf{last: map[name]int{}, options: map[name]Option{}, expansions: map[name]*expansion{}}
	for _, path := range files {
		data, err := readFile(path)
		if err != nil {
			return nil, fmt.Errorf("configuration file: %w", err)
		}
		assignments, err := parse(path, string(data))
		if err != nil {
			return nil, err
		}
		c.assignments = append(c.assignments, assignments...)
	}
	for i, a := range c.assignments {
		c.last[name{a.section, a.key}] = i
	}
	return c, nil
}

// Declare adds options to a section. Declare before reading, so that $name finds their defaults.
func (c *Conf) Declare(section string, options ...Option) Section {
	section = foldSection(section)
	for _, option := range options {
		c.options[name{section, option.Name}] = option
	}
	return Section{Name: section, conf: c}
}

// Err returns the first problem with a value that was read.
func (c *Conf) Err() error { return c.err }

func (c *Conf) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(c.warnings, warning) {
		c.warnings = append(c.warnings, warning)
	}
}

// setting is an option's text before substitution, and the line or variable it came from.
type setting struct{ text, place string }

func (c *Conf) find(n name) (setting, bool) {
	variable := strings.ToUpper("OS_" + n.section + "__" + n.option)
	if text, ok := os.LookupEnv(variable); ok {
		return setting{text, variable}, true
	}
	if i, ok := c.winner(n); ok {
		a := c.assignments[i]
		return setting{strings.Join(a.lines, "\n"), a.place()}, true
	}
	option, declared := c.options[n]
	return setting{text: option.Default}, declared
}

// winner finds the assignment in force. A deprecated name wins only from a later file.
func (c *Conf) winner(n name) (int, bool) {
	option := c.options[n]
	i, ok := c.last[n]
	if old, set := c.last[name{n.section, option.Deprecated}]; set {
		if !ok || (old > i && c.assignments[old].path != c.assignments[i].path) {
			return old, true
		}
	}
	return i, ok
}

// describe starts a message about an option: "FILE:LINE: [section] option".
func (c *Conf) describe(n name) string {
	if setting, _ := c.find(n); setting.place != "" {
		return setting.place + ": " + n.String()
	}
	return n.String()
}
