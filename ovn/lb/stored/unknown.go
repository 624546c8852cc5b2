package stored

import (
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

// A later release may add fields to any of our JSON values, at any depth. They must outlast the writes of
// this release, or an upgrade of one controller at a time would lose them. Decoding only notes which keys have
// such fields, so that a row without any costs nothing more. Encoding then copies them over from the old text.

// readJSON decodes the value of one of our keys, and notes whether it has fields that T lacks.
func readJSON[T any](d *decoder, key, text string) (T, error) {
	if text == "" { // Most keys are absent, and decoding would put a value on the heap.
		return *new(T), nil
	}
	var strict T
	if json.Unmarshal([]byte(text), &strict, json.RejectUnknownMembers(true)) == nil {
		return strict, nil
	}
	var lenient T
	err := json.Unmarshal([]byte(text), &lenient)
	if err == nil {
		d.noteExtended(key)
	}
	return lenient, err
}

func (d *decoder) noteExtended(key string) {
	if d.extended == nil {
		d.extended = map[string]bool{}
	}
	d.extended[key] = true
}

// writeJSON returns the value of one of our keys, with the unknown fields of the objects that still exist.
func (e encoder) writeJSON(key string, value any) string {
	text := formatJSON("", value)
	if !e.extended[key] {
		return text
	}
	merger := merger{ids: map[string]bool{}}
	for object := range (messages.LoadBalancer{Listeners: e.Listeners, Pools: e.Pools}).All {
		merger.ids[object.ID] = true
	}
	old := jsontext.Value(e.old[key])
	merged, found := merger.merge(marshal(value), old, reflect.TypeOf(value))
	switch {
	case !found:
		return text
	case sameJSON(merged, old): // Otherwise two releases would keep putting the fields in their own order.
		return e.old[key]
	}
	return string(merged)
}

func sameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && string(a) == string(b)
}

// object is a JSON object whose values are kept as they were written.
type object = map[string]jsontext.Value

// merger copies unknown fields within one row.
type merger struct {
	// ids has those of the row's listeners, pools and their children.
	ids map[string]bool
}

// merge adds to a value the fields of an older one that their type lacks, and reports whether there were any.
func (m merger) merge(value, old jsontext.Value, of reflect.Type) (_ jsontext.Value, found bool) {
	switch kind := of.Kind(); {
	case value.Kind() != old.Kind():
	case kind == reflect.Pointer:
		if identity(value, of.Elem()) == identity(old, of.Elem()) {
			return m.merge(value, old, of.Elem())
		}
	case kind == reflect.Slice && value.Kind() == '[':
		return m.mergeList(value, old, of.Elem())
	case (kind == reflect.Struct || kind == reflect.Map) && value.Kind() == '{':
		return m.mergeObject(value, old, of)
	}
	return value, false
}

func (m merger) mergeObject(value, old jsontext.Value, of reflect.Type) (_ jsontext.Value, found bool) {
	var now, before object
	if json.Unmarshal(value, &now) != nil || json.Unmarshal(old, &before) != nil {
		return value, false
	}
	for name, was := range before {
		inner := memberType(of, name)
		if inner == nil {
			now[name], found = was, true
			continue
		}
		is, present := now[name]
		if !present && (of.Kind() == reflect.Struct || m.ids[name]) {
			is = defaultOf(inner) // It still exists, and was left out only because it has the defaults.
		}
		if merged, more := m.merge(is, was, inner); more {
			now[name], found = merged, true
		}
	}
	return marshal(now), found
}

// mergeList pairs the items by their identity, since their positions can change.
func (m merger) mergeList(value, old jsontext.Value, item reflect.Type) (_ jsontext.Value, found bool) {
	var now, before []jsontext.Value
	if json.Unmarshal(value, &now) != nil || json.Unmarshal(old, &before) != nil {
		return value, false
	}
	earlier := make(map[string]jsontext.Value, len(before))
	for _, was := range before {
		earlier[identity(was, item)] = was
	}
	for i, is := range now {
		if merged, more := m.merge(is, earlier[identity(is, item)], item); more {
			now[i], found = merged, true
		}
	}
	return marshal(now), found
}

// identity is an object's id. For a value without one, it is all that its type knows of it.
func identity(value jsontext.Value, of reflect.Type) string {
	known := reflect.New(of)
	if json.Unmarshal(value, known.Interface()) != nil {
		return ""
	}
	if of.Kind() == reflect.Struct {
		if id := known.Elem().FieldByName("ID"); id.IsValid() {
			return id.String()
		}
	}
	return string(marshal(known.Interface()))
}

// defaultOf returns what a missing value of some type stands for.
func defaultOf(of reflect.Type) jsontext.Value {
	switch of {
	case reflect.TypeOf(defaultPool):
		return marshal(defaultPool)
	case reflect.TypeOf(defaultMember):
		return marshal(defaultMember)
	}
	return marshal(reflect.Zero(of).Interface())
}

// memberType returns nil if a map or a struct does not know the member of that name.
func memberType(of reflect.Type, name string) reflect.Type {
	if of.Kind() == reflect.Map {
		return of.Elem()
	}
	for field := range of.Fields() {
		switch tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case tag == "" && field.Anonymous:
			if inner := memberType(field.Type, name); inner != nil {
				return inner
			}
		case tag == name:
			return field.Type
		}
	}
	return nil
}
