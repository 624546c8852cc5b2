package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

var (
	written      = Rows{Exist: true, Generation: 7}
	policyHealth = messages.Statuses{{Kind: messages.KindPolicy, ID: "p"}: {Operating: messages.Online}}
)

// beginLongReport ends with a part that is under way, and a report that is about to expire.
func (s *story) beginLongReport() {
	s.accept(messages.Create, messages.KindLoadBalancer)
	finish[Apply](s, Applied{Statuses: released, Rows: written})
	s.wait(defaults.FreshFor() - time.Second)
}

func TestReportInParts(t *testing.T) {
	s := transcribe(t)
	s.say("While the report is fresh, one part follows another.")
	s.accept(messages.Create, messages.KindLoadBalancer)
	finish[Apply](s, Applied{Statuses: released, Rows: written})
	s.send(DeliveredPart{released})

	s.say("After that, it goes on only once the rows count a takeover. Seeing that count does not end it.")
	s.wait(defaults.FreshFor())
	s.send(DeliveredPart{released})
	s.send(FactsChanged{})
	finish[PlanFollow](s, Followed{Rows: Rows{Exist: true, Generation: 7, Takeovers: 1}})
	finish[Renew](s, Done{})
	s.wait(defaults.PendingGrace)
	s.send(DeliveredPart{released})
	finish[Renew](s, Done{})

	s.say("The request ends with the last provisioning status. Health that did not fit follows.")
	s.send(DeliveredPart{policyHealth})
	s.send(Delivered{Acknowledged})
}

func TestReportEndsIfItsRenewalFails(t *testing.T) {
	s := newStory(t)
	s.beginLongReport()
	s.send(DeliveredPart{released})

	finish[Renew](s, Obsolete)

	assert.Empty(t, emitted[Deliver](s))
	assert.Len(t, emitted[Read](s), 1)
}

func TestReportIsNotRenewedAfterALaterRequest(t *testing.T) {
	s := newStory(t)
	s.beginLongReport()
	s.accept(messages.Create, messages.KindMember)

	s.send(DeliveredPart{released})

	assert.Empty(t, emitted[Renew](s))
	assert.Empty(t, emitted[Deliver](s))
}

func TestRemainingHealthGivesWayToARequest(t *testing.T) {
	s := newStory(t)
	s.send(StatusesStored{Objects: []messages.Object{member}})
	s.accept(messages.Create, messages.KindMember)
	finish[Apply](s, Applied{Statuses: released})

	s.send(DeliveredPart{policyHealth})

	assert.Equal(t, []Deliver{{Statuses: released}}, emitted[Deliver](s))
}

func TestRemainingHealthGivesWayToASync(t *testing.T) {
	s := newStory(t)
	s.send(StatusesStored{Objects: []messages.Object{member}})
	s.send(Sync{ID: 1})

	s.send(DeliveredPart{policyHealth})

	assert.Empty(t, emitted[Deliver](s))
	assert.Len(t, emitted[Read](s), 1)
}
