package ovsdb

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Change is one row of a dump or an update, read straight from the stream. Range over Columns
// and call one accessor for each column; a column that is not read is skipped.
//
// A new row omits columns that have their default value. A modified row holds differences,
// which the Patch methods apply; on a zero value they read a new row just as well.
type Change struct {
	Table string
	UUID  string
	// Deleted rows have no columns.
	Deleted bool

	in     *jsontext.Decoder
	unread bool
	err    error
	// These are buffers, which each read overwrites.
	key, unquoted []byte
}

// Changes calls visit for each changed row, in no particular order.
type Changes func(visit func(*Change)) error

// readChanges reads a <table-updates2> object, as ovsdb-server(7) describes it.
func readChanges(in *jsontext.Decoder) Changes {
	return func(visit func(*Change)) error {
		c := &Change{in: in}
		for table := range c.members {
			c.Table = table
			for uuid := range c.members {
				c.UUID = uuid
				for kind := range c.members {
					c.Deleted, c.unread = kind == "delete", true
					visit(c)
					c.skipUnread()
				}
			}
		}
		return c.err
	}
}

// Columns yields the name of each column present.
func (c *Change) Columns(yield func(string) bool) {
	if c.Deleted {
		return
	}
	c.unread = false
	wanted := true
	for column := range c.members {
		c.unread = true
		wanted = wanted && yield(column)
		c.skipUnread()
	}
}

// String reads a string or a reference. An optional column that is empty gives "".
func (c *Change) String() (text string) {
	c.Each(func(atom string) { text = atom })
	return text
}

// Int reads an integer.
func (c *Change) Int() int {
	n, _ := strconv.Atoi(c.String())
	return n
}

// Each calls visit with the text of each element of a set.
func (c *Change) Each(visit func(atom string)) {
	c.unread = false
	if c.in.PeekKind() != '[' {
		visit(string(c.scalar()))
		return
	}
	c.expect('[')
	if string(c.scalar()) != "set" {
		visit(string(c.scalar()))
	} else {
		for range c.elements {
			visit(string(c.atom()))
		}
	}
	c.expect(']')
}

// Pairs calls visit with each pair of a map. The bytes are valid during the call only.
func (c *Change) Pairs(visit func(key, value []byte)) {
	c.unread = false
	c.expect('[')
	c.scalar()
	for range c.elements {
		c.expect('[')
		c.key = append(c.key[:0], c.scalar()...)
		if value := c.scalar(); c.err == nil {
			visit(c.key, value)
		}
		c.expect(']')
	}
	c.expect(']')
}

// PatchSet returns a copy of a small set with the difference applied.
func (c *Change) PatchSet(set []string) []string {
	set = slices.Clone(set)
	c.Each(func(atom string) {
		if i := slices.Index(set, atom); i >= 0 {
			set = slices.Delete(set, i, i+1)
		} else {
			set = append(set, atom)
		}
	})
	return set
}

// PatchMap returns a copy of a map with the difference applied.
func (c *Change) PatchMap(old map[string]string) map[string]string {
	patched := make(map[string]string, len(old))
	maps.Copy(patched, old)
	c.Pairs(func(key, value []byte) {
		if current, ok := patched[string(key)]; ok && current == string(value) {
			delete(patched, string(key))
		} else {
			patched[string(key)] = string(value)
		}
	})
	return patched
}

// PatchValue applies one pair of a map's difference to the value kept for its key.
func PatchValue(old string, value []byte) string {
	if old == string(value) {
		return ""
	}
	return string(value)
}

func (c *Change) members(yield func(string) bool) {
	c.expect('{')
	for c.err == nil && c.in.PeekKind() != '}' {
		if name := string(c.scalar()); c.err == nil && !yield(name) {
			return
		}
	}
	c.expect('}')
}

func (c *Change) elements(yield func() bool) {
	c.expect('[')
	for c.err == nil && c.in.PeekKind() != ']' {
		if !yield() {
			return
		}
	}
	c.expect(']')
}

// atom reads a scalar or a ["uuid", text] pair.
func (c *Change) atom() []byte {
	if c.in.PeekKind() != '[' {
		return c.scalar()
	}
	c.expect('[')
	c.scalar()
	c.key = append(c.key[:0], c.scalar()...)
	c.expect(']')
	return c.key
}

// scalar returns the text of the next value, valid until the next read.
func (c *Change) scalar() []byte {
	if c.err != nil {
		return nil
	}
	var raw jsontext.Value
	switch raw, c.err = c.in.ReadValue(); {
	case c.err != nil:
		return nil
	case raw.Kind() != '"':
		return raw
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	}
	c.unquoted, c.err = jsontext.AppendUnquote(c.unquoted[:0], raw)
	return c.unquoted
}

func (c *Change) expect(kind jsontext.Kind) {
	if c.err != nil {
		return
	}
	var token jsontext.Token
	if token, c.err = c.in.ReadToken(); c.err == nil && token.Kind() != kind {
		c.err = fmt.Errorf("malformed update of table %s: %v in place of %v", c.Table, token.Kind(), kind)
	}
}

func (c *Change) skipUnread() {
	if c.unread && c.err == nil {
		c.err = c.in.SkipValue()
	}
	c.unread = false
}
