package config

import (
	"fmt"
	"io"
)

// Secret is a password or token. It redacts itself when formatted or marshalled; string(secret)
// gives the value.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[redacted]"
}

// Format covers the verbs that bypass String, such as %#v and %d.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText implements encoding.TextMarshaler.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
