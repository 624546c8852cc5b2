package driver

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

// replayed is a cache whose one load balancer is what the calls so far have made.
type replayed struct {
	oneLoadBalancer
	intent intent.Intent
}

func (r *replayed) LoadBalancerOf(string) (messages.LoadBalancer, bool) {
	return r.intent.LoadBalancer, true
}

// The recorded calls build a load balancer that uses every setting, rename each of its objects,
// and delete them again.
func TestRenamingChangesNothingElseInRecordedCalls(t *testing.T) {
	for _, file := range []string{"octavia-11.jsonl", "octavia-19.jsonl"} {
		t.Run(file, func(t *testing.T) {
			recording, err := os.ReadFile(filepath.Join("..", "testdata", file))
			require.NoError(t, err)
			cache, renames := new(replayed), 0
			driver := Driver{Cache: cache}
			for line := range bytes.Lines(recording) {
				var call struct {
					Method string    `json:"method"`
					Args   arguments `json:"args"`
				}
				require.NoError(t, json.Unmarshal(line, &call))
				if call.Method == "create_vip_port" {
					continue
				}
				request, err := driver.translate(t.Context(), call.Method, call.Args)
				require.NoError(t, err, call.Method)
				if request.Head().Verb == messages.Failover || request.Head().Is(messages.Delete, messages.KindLoadBalancer) {
					continue
				}
				before := cache.intent.LoadBalancer
				cache.intent = intent.Apply(cache.intent, request)
				if request.Head().Verb == messages.Update {
					renames++
					before.Name = "renamed"
					assert.Equal(t, before, cache.intent.LoadBalancer, call.Method)
					assert.Len(t, before.VIPs, 2)
					assert.NotEmpty(t, before.Listeners[0].AllowedCIDRs)
					assert.NotZero(t, before.Pools[0].Persistence)
				}
			}
			assert.Equal(t, 5, renames)
			assert.Len(t, cache.intent.Objects(), 1)
		})
	}
}
