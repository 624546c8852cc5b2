package channel

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func knowing(without string) map[string]bool {
	known := map[string]bool{}
	for _, field := range Fields() {
		known[field] = field != without
	}
	return known
}

// fill gives every field a value, except the secrets, which travel in orders of their own.
func fill(value reflect.Value) {
	switch target := value.Addr().Interface().(type) {
	case *netip.Addr:
		*target = netip.MustParseAddr("10.0.0.1")
	case *netip.Prefix:
		*target = netip.MustParsePrefix("10.0.0.1/24")
	case *netip.AddrPort:
		*target = netip.MustParseAddrPort("10.0.0.1:80")
	case *messages.Secrets:
	default:
		fillByKind(value)
	}
}

func fillByKind(value reflect.Value) {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0))
	case kind == reflect.Struct:
		for field, own := range value.Fields() {
			if field.Tag.Get("json") != ",unknown" {
				fill(own)
			}
		}
	case kind == reflect.String:
		value.SetString("x")
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(1)
	case value.CanFloat():
		value.SetFloat(1)
	case value.CanUint():
		value.SetUint(1)
	default:
		panic("Fields cannot describe a " + value.Type().String())
	}
}

func TestEveryFieldThatAnAgentLacksIsFound(t *testing.T) {
	var work messages.Work
	fill(reflect.ValueOf(&work).Elem())
	encoded, err := EncodeWork(work)
	require.NoError(t, err)

	assert.Empty(t, encoded.UnknownField(knowing("")))
	for _, field := range Fields() {
		if field != "proxy.secrets" {
			assert.Equal(t, field, encoded.UnknownField(knowing(field)))
		}
	}
}

func TestWorkThatLeavesAFieldOutNeedsNoAgentToKnowIt(t *testing.T) {
	encoded, err := EncodeWork(messages.Work{Proxy: &messages.Proxy{Listeners: []messages.Listener{{ID: "policies"}}}})
	require.NoError(t, err)

	assert.Empty(t, encoded.UnknownField(knowing("proxy.listeners.policies")))
}
