package channel

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

// maxWork leaves room on the line for the rest of an order.
const maxWork = maxLine - 1<<10

// Fields lists every field of messages.Work that this version knows, as in "proxy.listeners.port".
var Fields = sync.OnceValue(func() []string { return fieldsOf(reflect.TypeFor[messages.Work](), "") })

func fieldsOf(t reflect.Type, prefix string) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" || !field.IsExported():
		case name == "" && (field.Anonymous || options == "inline" || options == "unknown"):
			paths = append(paths, fieldsOf(field.Type, prefix)...)
		default:
			path := prefix + cmp.Or(name, field.Name)
			paths = slices.Concat(paths, []string{path}, fieldsOf(field.Type, path+"."))
		}
	}
	return paths
}

// EncodedWork is a piece of work as it travels.
type EncodedWork []byte

func EncodeWork(work messages.Work) (EncodedWork, error) {
	text, err := json.Marshal(work, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err == nil && len(text) > maxWork {
		err = fmt.Errorf("its %d MiB are more than one order can hold", len(text)>>20)
	}
	return text, err
}

// Version is the same on every daemon for the same work, so a new lock holder sends nothing again.
func (e EncodedWork) Version() string { return fmt.Sprintf("%.12x", sha256.Sum256(e)) }

// UnknownField returns the first field that the work uses and that is not among the known ones, if any.
func (e EncodedWork) UnknownField(known map[string]bool) string {
	// path has the name of the present member of each open object.
	var path []string
	in := jsontext.NewDecoder(bytes.NewBuffer(e), jsontext.AllowInvalidUTF8(true))
	for token, err := in.ReadToken(); err == nil; token, err = in.ReadToken() {
		within, tokens := in.StackIndex(in.StackDepth())
		switch kind := token.Kind(); {
		case kind == '{':
			path = append(path, "")
		case kind == '}':
			path = path[:len(path)-1]
		case within == '{' && tokens%2 == 1:
			path[len(path)-1] = token.String()
			if field := strings.Join(path, "."); !known[field] {
				return field
			}
		}
	}
	return ""
}
