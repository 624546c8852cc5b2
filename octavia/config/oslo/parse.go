package oslo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxSize bounds each file, and all the text that substitution adds.
const maxSize = 4 << 20

// assignment is one "key = value" of a file.
type assignment struct {
	section, key string
	lines        []string // the value, then its continuation lines
	path         string
	line         int
}

func (a assignment) place() string { return fmt.Sprintf("%s:%d", a.path, a.line) }

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(data) > maxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxSize>>20)
	}
	return data, err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parse splits a file into assignments. Its errors never quote a line, which may hold a password.
func parse(path, text string) ([]assignment, error) {
	p := parser{path: path}
	for line := range strings.Lines(lineEnds.Replace(text)) {
		p.line++
		if err := p.take(strings.TrimRightFunc(line, isSpace)); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, p.line, err)
		}
	}
	return p.assignments, nil
}

type parser struct {
	path, section string
	line          int
	continuable   bool // the line before belongs to a value
	assignments   []assignment
}

func (p *parser) take(line string) error {
	continuable := p.continuable
	p.continuable = false
	switch {
	case !utf8.ValidString(line), strings.ContainsRune(line, 0):
		return errors.New("this line is not UTF-8; save the file as UTF-8, because Octavia reads no other encoding")
	case p.line == 1 && strings.HasPrefix(line, "\ufeff"):
		return errors.New("the file starts with a byte-order mark, which Octavia cannot read; save it as plain UTF-8")
	case line == "", line[0] == '#', line[0] == ';':
		return nil
	case line[0] == ' ', line[0] == '\t':
		if !continuable {
			return errors.New("an indented line continues a value, but there is none above it; remove the indentation")
		}
		last := &p.assignments[len(p.assignments)-1]
		last.lines = append(last.lines, trim(line))
		p.continuable = true
		return nil
	case line[0] == '[':
		return p.begin(line)
	default:
		return p.assign(line)
	}
}

func (p *parser) begin(header string) error {
	name, closed := strings.CutSuffix(header[1:], "]")
	if !closed {
		return errors.New("a section header must end with ], with no comment after it")
	}
	if name == "" {
		return errors.New("the section has no name")
	}
	p.section = foldSection(name)
	return nil
}

func (p *parser) assign(line string) error {
	key, value, ok := splitAssignment(line)
	switch {
	case !ok:
		return errors.New("expected a [section], an option = value, or a comment that starts with #")
	case key == "":
		return errors.New("the option has no name")
	case p.section == "":
		return errors.New("an option must follow a [section] header")
	}
	p.assignments = append(p.assignments, assignment{p.section, key, []string{unquote(value)}, p.path, p.line})
	p.continuable = true
	return nil
}

func splitAssignment(line string) (key, value string, ok bool) {
	at := strings.IndexAny(line, "=:")
	if at < 0 {
		return "", "", false
	}
	return trim(line[:at]), trim(line[at+1:]), true
}

func unquote(value string) string {
	if value == "" || value[0] != value[len(value)-1] || (value[0] != '"' && value[0] != '\'') {
		return value
	}
	return value[1:max(1, len(value)-1)]
}

func foldSection(name string) string {
	if name == DefaultSection {
		return name
	}
	return strings.ToLower(name)
}

func trim(text string) string { return strings.TrimFunc(text, isSpace) }

// isSpace is Python's str.isspace, which adds four separators to Unicode's white space.
func isSpace(r rune) bool { return unicode.IsSpace(r) || ('\x1c' <= r && r <= '\x1f') }
