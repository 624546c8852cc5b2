package ovn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/ovn/lb/observed"
)

func TestAHostIsSilentOnlyWhileAnotherAnswers(t *testing.T) {
	const patience = time.Minute
	h := newHosts()
	for i, name := range []string{"a", "b"} {
		h.rows[name] = &host{Host: observed.Host{Name: name}, chassis: name}
		h.bindings[rowID{byte(i)}] = &binding{portID: "on-" + name, chassis: name}
	}
	a, b := h.rows["a"], h.rows["b"]
	assert.Empty(t, h.review(time.Second, patience))

	h.sequence = 1
	assert.Empty(t, h.review(patience, patience))
	assert.Empty(t, h.review(5*patience, patience), "when no host answers, none is blamed")

	a.Confirmed = 1
	assert.Empty(t, h.review(5*patience+time.Second, patience), "the other gets its full time from now")
	assert.Equal(t, []string{"on-b"}, h.review(6*patience, patience))
	assert.Equal(t, observed.HostSilent, b.State)

	h.sequence = 2
	assert.Empty(t, h.review(7*patience, patience))
	assert.Equal(t, observed.HostSilent, b.State, "a further rise does not revive it")

	a.Confirmed, b.Confirmed = 2, 2
	assert.Equal(t, []string{"on-b"}, h.review(8*patience, patience))
}

func TestNoHostIsBlamedWhileOVNTellsThemNotToAnswer(t *testing.T) {
	const patience = time.Minute
	h := newHosts()
	h.rows["old"] = &host{Host: observed.Host{Name: "old", Confirmed: 1}, chassis: "old"}
	h.rows["obedient"] = &host{Host: observed.Host{Name: "obedient"}, chassis: "obedient"}
	h.sequence, h.options = 1, map[string]string{"enable_chassis_nb_cfg_update": "false"}

	h.review(time.Second, patience)
	h.review(5*patience, patience)

	assert.Equal(t, observed.HostAnswering, h.rows["obedient"].State)
}

func TestFrequentRisesDoNotSpareADeadHost(t *testing.T) {
	const patience = 30 * time.Second
	h := newHosts()
	for _, name := range []string{"alive", "dead"} {
		h.rows[name] = &host{Host: observed.Host{Name: name}, chassis: name}
	}
	for now := time.Second; now < 2*patience; now += patience / 3 {
		h.sequence++
		h.review(now, patience)
		h.rows["alive"].Confirmed = h.sequence
		h.review(now, patience)
	}
	assert.Equal(t, observed.HostSilent, h.rows["dead"].State)
}
