package explain_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
)

func TestOnlyAMemberThatDoesBadlyStandsOut(t *testing.T) {
	type member struct {
		requests, errors uint64
		milliseconds     float64
		finding          string
	}
	for name, members := range map[string][]member{
		"one fails and one is slow": {{100, 50, 1, "50% of its requests fail, against 0%"}, {100, 0, 400, "it is slow"}, {100, 0, 20, ""}},
		"quick errors":              {{100, 100, 1, "100%"}, {100, 0, 300, ""}},
		"all are slow":              {{100, 0, 900, ""}, {100, 0, 1500, ""}, {100, 0, 700, ""}},
		"all fail":                  {{100, 40, 5, "in common"}, {100, 50, 5, "in common"}},
		"alone":                     {{100, 50, 900, "50% of its requests fail"}},
		"a few milliseconds":        {{100, 0, 1, ""}, {100, 0, 60, ""}},
		"too few to tell":           {{100, 0, 1, ""}, {2, 1, 900, ""}, {0, 0, 0, ""}},
		"a common trickle":          {{1000, 30, 5, ""}, {1000, 20, 5, ""}},
		"a trickle of its own":      {{1000, 30, 5, "3%"}, {1000, 1, 5, ""}},
	} {
		pool := messages.Pool{Settings: messages.PoolSettings{Application: messages.HTTP}}
		activity := explain.Activity{Answered: 1, Members: map[string]messages.Activity{}}
		for i, m := range members {
			pool.Members = append(pool.Members, messages.Member{ID: fmt.Sprint(i)})
			activity.Members[fmt.Sprint(i)] = messages.Activity{Requests: m.requests, Errors: m.errors, Milliseconds: m.milliseconds}
		}
		judged := explain.Judge(messages.LoadBalancer{Pools: []messages.Pool{pool}}, activity)
		for i, m := range members {
			found := judged[fmt.Sprint(i)].StandsOut
			assert.Len(t, found, min(len(m.finding), 1), "%s: %d", name, i)
			assert.Contains(t, strings.Join(found, ""), m.finding, name)
		}
	}
}
