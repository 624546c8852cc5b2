package oslo

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Section reads the options of one section as oslo.config's types.
type Section struct {
	Name string
	conf *Conf
}

// Reject records that an option's value cannot be used, and why.
func (s Section) Reject(option, format string, args ...any) {
	if s.conf.err == nil {
		s.conf.err = fmt.Errorf("%s: %w", s.conf.describe(name{s.Name, option}), fmt.Errorf(format, args...))
	}
}

// Warn records a doubt about an option's value.
func (s Section) Warn(option, doubt string) {
	s.conf.warn("%s: %s", s.conf.describe(name{s.Name, option}), doubt)
}

// IsSet reports whether an option has a value other than the empty one.
func (s Section) IsSet(option string) bool { return s.expand(option) != "" }

// Raw returns an option's text without substitution or checks, and whether a file or variable sets it.
func (s Section) Raw(option string) (text string, written bool) {
	setting, _ := s.conf.find(name{s.Name, option})
	return setting.text, setting.place != ""
}

// Text returns an option's value. Only a secret may span lines.
func (s Section) Text(option string) string {
	text := s.expand(option)
	if !strings.Contains(text, "\n") {
		return text
	}
	if s.conf.options[name{s.Name, option}].Secret {
		s.Warn(option, continued)
		return text
	}
	s.Reject(option, continued)
	return ""
}

// continued is fatal because the line taken in may be another option's secret, which would then
// show wherever this value does.
const continued = "the next line is indented, so it is part of this value; remove the indentation"

// List returns the items between an option's commas.
func (s Section) List(option string) []string {
	text := strings.TrimRight(trim(s.expand(option)), ",")
	if text == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i := range items {
		if items[i] = trim(items[i]); strings.Contains(items[i], "\n") {
			s.Reject(option, continued+", or end the line above it with a comma")
			return nil
		}
	}
	return items
}

// Bool returns an option that is true or false.
func (s Section) Bool(option string) bool {
	switch strings.ToLower(s.Text(option)) {
	case "true", "1", "on", "yes":
		return true
	case "false", "0", "off", "no":
	default:
		s.mistyped(option, "true or false")
	}
	return false
}

// Python's notation, in which _ may separate digits.
var (
	integer = regexp.MustCompile(`^[+-]?\d+(_\d+)*$`)
	decimal = regexp.MustCompile(`^[+-]?(\d+(_\d+)*\.?|(\d+(_\d+)*)?\.\d+(_\d+)*)([eE][+-]?\d+)?$`)
)

// Int returns a whole number from least to 2³¹-1. An empty value means the default.
func (s Section) Int(option string, least int) int {
	return int(s.number(option, integer, "a whole number", float64(least)))
}

// Float is Int with fractions.
func (s Section) Float(option string, least float64) float64 {
	return s.number(option, decimal, "a number", least)
}

func (s Section) number(option string, syntax *regexp.Regexp, kind string, least float64) float64 {
	text := trim(s.Text(option))
	if text == "" {
		text = s.conf.options[name{s.Name, option}].Default
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || !syntax.MatchString(text) || number < least || number > math.MaxInt32 {
		s.mistyped(option, fmt.Sprintf("%s from %g to %d", kind, least, math.MaxInt32))
		return 0
	}
	return number
}

// mistyped quotes the value as it was written, since substitution could bring a secret into it.
func (s Section) mistyped(option, expected string) {
	setting, _ := s.conf.find(name{s.Name, option})
	s.Reject(option, "expected %s, found %.60q%s", expected, setting.text, commentHint(setting.text))
}

func (s Section) expand(option string) string {
	n := name{s.Name, option}
	text, err := s.conf.expand(n)
	if err != nil {
		s.Reject(option, "%w", err)
	}
	if !s.conf.options[n].Secret && inlineComment.MatchString(text) {
		s.Warn(option, commentsNeedALine)
	}
	return text
}

var inlineComment = regexp.MustCompile(`\s[#;]`)

const commentsNeedALine = "# and ; start a comment only at the beginning of a line"

func commentHint(text string) string {
	if inlineComment.MatchString(text) {
		return "; " + commentsNeedALine
	}
	return ""
}
