package stored

import (
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

// object is a JSON object whose values are kept as they were written.
type object = map[string]jsontext.Value

// formatRecord writes a record, with whatever a later release had added to the old one: its version,
// and the fields that this release does not know, for as long as their object exists.
func (s Stored) formatRecord(own record, asked intent.Intent, old string) string {
	var before record
	if !s.extended || json.Unmarshal([]byte(old), &before) != nil {
		return formatJSON("", own)
	}
	own.Version = max(own.Version, before.Version)
	// An object that has the defaults is left out, unless there is something to keep for it.
	for id := range before.Listeners {
		if _, has := own.Listeners[id]; !has && asked.Has(messages.Object{Kind: messages.KindListener, ID: id}) {
			own.Listeners[id] = listenerRecord{}
		}
	}
	for id := range before.Pools {
		if _, has := own.Pools[id]; !has && asked.Pool(id) != nil {
			own.Pools[id] = defaultPool
		}
	}
	for id := range before.Members {
		if _, has := own.Members[id]; !has && asked.Has(messages.Object{Kind: messages.KindMember, ID: id}) {
			own.Members[id] = defaultMember
		}
	}
	return string(graft(jsontext.Value(formatJSON("", own)), jsontext.Value(old), reflect.TypeFor[record]()))
}

// graft adds to a value of some type the members of an older value that the type has no field for.
func graft(value, old jsontext.Value, of reflect.Type) jsontext.Value {
	var now, before object
	if value.Kind() != '{' || json.Unmarshal(value, &now) != nil || json.Unmarshal(old, &before) != nil {
		return value
	}
	for name, was := range before {
		switch inner := memberType(of, name); {
		case inner == nil:
			now[name] = was
		case now[name] != nil:
			now[name] = graft(now[name], was, inner)
		}
	}
	return jsontext.Value(formatJSON("", now))
}

// memberType returns nil if a type does not know the member of that name.
func memberType(of reflect.Type, name string) reflect.Type {
	switch of.Kind() {
	case reflect.Pointer:
		return memberType(of.Elem(), name)
	case reflect.Map:
		return of.Elem()
	}
	for field := range of.Fields() {
		if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag == name {
			return field.Type
		}
	}
	return nil
}
