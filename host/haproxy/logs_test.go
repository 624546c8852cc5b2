package haproxy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

func TestARefusedLogFormatCostsNoListener(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"%ci %nonsense", "%[nonsense]", `%ci "`} {
		proxy := newProxy(messages.Member{ID: "a", Address: loopback(), Port: 80, Weight: 1})
		proxy.Listeners[0].Settings.Headers = []string{"X-Forwarded-Proto"}
		proxy.Logs = &messages.RequestLogs{Format: format}

		plan, err := newInstance(t).plan(proxy, haproxy.Plan{})

		require.NoError(t, err, format)
		assert.Len(t, plan.Proxy.Listeners, 1, format)
		assert.Equal(t, messages.DefaultLogFormat, plan.Proxy.Logs.Format, format)
	}
}
