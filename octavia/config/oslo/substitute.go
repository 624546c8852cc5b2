package oslo

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`\$(\$|[_a-zA-Z][._a-zA-Z0-9]*|\{[_a-zA-Z][._a-zA-Z0-9]*\})`)

var errCircular = errors.New("its $ references form a circle")

type expansion struct {
	text string
	err  error
}

// expand returns an option's text with $name, ${name} and $section.name replaced.
func (c *Conf) expand(n name) (string, error) {
	e := c.expansions[n]
	if e == nil {
		e = &expansion{err: errCircular} // what a reference back to n meets meanwhile
		c.expansions[n] = e
		setting, _ := c.find(n)
		e.text, e.err = c.substitute(n.section, setting.text)
	}
	return e.text, e.err
}

// substitute does not say which name is unknown: that is most often the tail of a password.
func (c *Conf) substitute(section, text string) (string, error) {
	text = strings.ReplaceAll(text, `\$`, "$$")
	var out strings.Builder
	for {
		at := reference.FindStringIndex(text)
		if at == nil {
			return out.String() + text, nil
		}
		value := "$"
		if id := strings.Trim(text[at[0]+1:at[1]], "{}"); id != "$" {
			target, ok := c.resolve(section, id)
			if !ok {
				return "", errors.New("a $ in it starts the name of an option that is not set; " +
					"write $$ for a dollar sign")
			}
			var err error
			if value, err = c.expand(target); err != nil {
				return "", err
			}
		}
		out.WriteString(text[:at[0]])
		out.WriteString(value)
		text = text[at[1]:]
		if c.expanded += len(value); c.expanded > maxSize {
			return "", fmt.Errorf("$ references add more than the limit of %d MiB", maxSize>>20)
		}
	}
}

// resolve finds the option that a reference means. oslo.config knows every option of its program;
// here an option exists if it is declared or set.
func (c *Conf) resolve(section, id string) (name, bool) {
	candidates := []name{{section, id}, {DefaultSection, id}}
	if group, option, qualified := strings.Cut(id, "."); qualified {
		candidates = []name{{group, option}}
	}
	for _, candidate := range candidates {
		if _, ok := c.find(candidate); ok {
			return candidate, true
		}
	}
	return name{}, false
}
