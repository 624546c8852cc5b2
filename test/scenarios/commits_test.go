package scenarios

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// promising returns an API whose shim promises word of its one transaction, and a way to give that word.
func (s *scene) promising() (api cloud.API, tell func(committed bool)) {
	api, name := s.API, cloud.NewID()
	api.Driver = func(method string, result any, args ...any) error {
		return s.Driver(method+"?transaction="+name, result, args...)
	}
	return api, func(committed bool) {
		_, err := s.Send(http.MethodPost, "/v1/transactions/"+name, fmt.Appendf(nil, `{"committed": %t}`, committed))
		require.NoError(s.t, err)
	}
}

// On a busy machine the word can come too late, so it is enough that one of several requests is spared.
func TestWordOfACommitSparesTheBarrierAndTheQuestion(t *testing.T) {
	s := running(t)
	for name, request := range map[string]func(cloud.API, string) error{
		"update":   func(api cloud.API, id string) error { return api.Update(id, cloud.Fields{"admin_state_up": false}) },
		"deletion": cloud.API.Delete,
	} {
		spared := false
		for try := 0; try < 10 && !spared; try++ {
			lb := s.create(s.web())
			calls := s.record(func(call cloud.Call) bool {
				return isStatus(call) || isAPI(call) && !isFullListing(call)
			})
			api, tell := s.promising()
			require.NoError(t, request(api, lb.Pools[0].Members[0].ID))
			tell(true)
			s.finish(lb, nil)
			spared = len(calls()) == 1
		}
		assert.True(t, spared, name)
	}
	s.converge()
}

func TestPromisedWordThatNeverComesLeavesTheBarrier(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	statuses := s.record(isStatus)
	api, _ := s.promising()
	api.BeforeCommit = func() error {
		s.until(func() bool { return len(statuses()) > 0 }, "no status came during the transaction")
		return nil
	}

	s.finish(lb, api.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"admin_state_up": false}))

	assert.True(t, isBarrier(statuses()[0]))
	s.converge()
}

func TestWordOfARollBackRemovesNothing(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	api, tell := s.promising()
	api.BeforeCommit = func() error { return errRolledBack }

	require.ErrorIs(t, api.Delete(lb.Pools[0].Members[0].ID), errRolledBack)
	tell(false)
	tell(true) // Only the first word counts.

	s.awaitIdle(lb)
	assert.Equal(t, messages.Active, s.provisioning(lb.Pools[0].Members[0].ID))
	assert.Equal(t, backends(s.servers[:2]...), s.row(lb).VIPs[front(lb)])
}

func TestWordOfOneCommitSparesNoLaterRequest(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	member := lb.Pools[0].Members[0]
	api, tell := s.promising()
	require.NoError(t, api.Update(member.ID, cloud.Fields{"name": "first"}))
	tell(true)
	s.finish(lb, nil)
	statuses := s.record(isStatus)

	s.finish(lb, s.Update(member.ID, cloud.Fields{"name": "second"}))

	assert.True(t, slices.ContainsFunc(statuses(), isBarrier))
}
