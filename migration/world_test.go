package migration

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

// world is one load balancer in Octavia's database, and a daemon that does at once what it is asked.
type world struct {
	t        *testing.T
	source   messages.Source
	standing messages.Standing
	// applied is the phase that OVN has, and served the configuration that the amphorae have.
	applied messages.Phase
	served  string
	// blackHole keeps clients from the proxies, and failingNova fails each failover.
	blackHole, failingNova bool
	blockers               []string
	// interloper is a tenant whose request comes just before the next failover.
	interloper bool
	// holder is the amphora that says that it has the VIP, once claimsAt has come.
	holder   string
	claimsAt time.Time
	// lag is how long the proxies' first counts take to reach Octavia, from servedAt.
	lag      time.Duration
	servedAt time.Time
	// refused names the calls that fail, and discarded counts the machines that Nova has deleted.
	refused   []string
	discarded int
	// calls counts down to the one after which the command dies.
	calls, failovers int
}

var errKilled, errRefused = errors.New("killed"), errors.New("403")

func newWorld(t *testing.T, provider messages.Provider) *world {
	w := &world{t: t, standing: messages.Standing{Announced: true}, served: "first", source: messages.Source{
		ID: "lb", Provider: provider, Provisioning: messages.Active, Digest: "first", Online: []string{"m"},
		Traffic: map[string]messages.SourceTraffic{"l": {}},
	}}
	if provider != messages.ProviderOVN {
		w.source.Amphorae = []messages.SourceAmphora{{ID: "a", Ready: true, Heard: true}}
	}
	return w
}

func (w *world) called() error {
	if len(w.source.Amphorae) == 0 && w.standing.Migration.FromAmphora() {
		assert.True(w.t, w.applied.ProxiesServe(), "nothing serves")
	}
	if w.standing.Migration.FromAmphora() && !w.applied.ProxiesServe() {
		assert.Equal(w.t, w.source.Digest, w.served, "the amphorae serve an old configuration")
	}
	if w.calls--; w.calls == 0 {
		return errKilled
	}
	return nil
}

func (w *world) Describe(context.Context, string, []messages.Amphora) (messages.Source, error) {
	traffic := w.source.Traffic["l"]
	if !w.applied.ProxiesServe() {
		traffic.AmphoraTotal, w.servedAt = traffic.AmphoraTotal+steadyTraffic, time.Now()
	} else if !w.blackHole && time.Since(w.servedAt) >= w.lag {
		traffic.ProxiesTotal++
	}
	w.source.Traffic = map[string]messages.SourceTraffic{"l": traffic}
	source := w.source
	source.Amphorae = slices.Clone(source.Amphorae)
	return source, nil
}

func (w *world) Change(_ context.Context, name string, m messages.Migration) error {
	if slices.Contains(w.refused, name) {
		return errRefused
	}
	s := &w.source
	assert.True(w.t, name == "lock" || s.Provisioning == messages.Deleted || m.Lock != "" && m.Lock == s.Lock, "%s without the lock", name)
	switch name {
	case "lock":
		assert.Equal(w.t, w.standing.Migration.Lock, m.Lock, "a daemon would take this lock for a stuck request")
		s.Lock, s.Provisioning = m.Lock, messages.PendingUpdate
	case "unlock":
		s.Lock, s.Provisioning = "", messages.Active
	case "switch", "switch_back":
		if s.Provider = m.From; name == "switch" {
			s.Provider = messages.ProviderOVNLB
		}
		for i := range s.Amphorae {
			s.Amphorae[i].Parked = name == "switch"
		}
	case "delete_machines":
		w.discarded += len(m.Amphorae)
	case "forget_amphorae":
		s.Amphorae = nil
	}
	return w.called()
}

func (w *world) Holder(context.Context, string) (string, error) {
	if time.Now().Before(w.claimsAt) {
		return "", w.called()
	}
	return w.holder, w.called()
}

func (w *world) Post(_ context.Context, route string, body, answer any) error {
	if slices.Contains(w.refused, path.Base(route)) {
		return errRefused
	}
	m := &w.standing.Migration
	switch path.Base(route) {
	case "standing":
		*answer.(*messages.Standing) = w.standing
		return nil
	case "survey":
		survey := messages.Survey{Migration: *m, Blockers: w.blockers}
		if source := body.(messages.SurveyRequest).Sources[0]; m.Phase == "" {
			survey.Migration = messages.Migration{LoadBalancerID: "lb", From: source.Provider, Digest: source.Digest, VIPPortID: "vip"}
		}
		survey.Migration.Amphorae = nil
		for _, amphora := range w.source.Amphorae {
			survey.Migration.Amphorae = append(survey.Migration.Amphorae, messages.Amphora{ID: amphora.ID})
		}
		*answer.(*[]messages.Survey) = []messages.Survey{survey}
	case "record":
		*m = body.(messages.RecordRequest).New
	case "apply":
		assert.True(w.t, m.Lock == w.source.Lock || w.source.Provisioning == messages.Deleted, "a tenant's request could interleave")
		w.applied, w.standing.Announced, w.standing.Remains = m.Phase, true, m.Phase != messages.Withdrawing
	case "failover":
		if w.interloper {
			w.interloper, w.source.Digest = false, "changed in the meantime"
			return errors.New("409")
		}
		if w.failovers++; w.failingNova {
			w.source.Provisioning = messages.Failed
		} else {
			w.source.Provisioning, w.served = messages.Active, w.source.Digest
			w.source.Amphorae = []messages.SourceAmphora{{ID: fmt.Sprint("a", w.failovers), Ready: true, Heard: true}}
		}
	}
	return w.called()
}
