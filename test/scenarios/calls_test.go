package scenarios

import (
	"context"
	"slices"
	"strings"
	"sync"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// record returns a function that lists the calls which have come since, and pass a test.
func (s *scene) record(test func(cloud.Call) bool) func() []cloud.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := len(s.seen)
	return func() []cloud.Call {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.DeleteFunc(slices.Clone(s.seen[from:]), func(call cloud.Call) bool { return !test(call) })
	}
}

func isStatus(call cloud.Call) bool { return call.Service == cloud.StatusSocket }

func isAPI(call cloud.Call) bool { return call.Service == cloud.OctaviaAPI }

func isGet(call cloud.Call) bool { return call.Service == cloud.GetSocket }

func isListingOf(status messages.Provisioning) func(cloud.Call) bool {
	return func(call cloud.Call) bool { return strings.Contains(call.URL, "provisioning_status="+string(status)) }
}

// toNeutron matches calls by method and a part of the URL.
func toNeutron(method, part string) func(cloud.Call) bool {
	return func(call cloud.Call) bool {
		return call.Service == cloud.NeutronAPI && call.Method == method && strings.Contains(call.URL, part)
	}
}

func isFullListing(call cloud.Call) bool {
	return call.Service == cloud.OctaviaAPI && strings.Contains(call.URL, "/loadbalancers?") &&
		!strings.Contains(call.URL, "provisioning_status=") && !strings.Contains(call.URL, "marker=")
}

func isLaterPage(call cloud.Call) bool {
	return call.Service == cloud.OctaviaAPI && strings.Contains(call.URL, "marker=")
}

// awaitSweeps returns once the sweeper has listed all load balancers, and acted, several times.
func (s *scene) awaitSweeps() {
	s.t.Helper()
	listings := s.record(isFullListing)
	s.until(func() bool { return len(listings()) > 2 }, "the sweeper does not list")
}

// failing answers the calls that pass a test with err, until mend is called.
func (s *scene) failing(test func(cloud.Call) bool, err error) (mend func()) {
	return s.Intercept(func(call cloud.Call, serve func()) error {
		if test(call) {
			return err
		}
		serve()
		return nil
	})
}

// holding keeps the calls that pass a test waiting, until release is called or the test ends.
// held is closed when the first has come.
func (s *scene) holding(test func(cloud.Call) bool) (held <-chan struct{}, release func()) {
	arrived := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	gate, release := context.WithCancel(s.t.Context())
	s.Intercept(func(call cloud.Call, serve func()) error {
		if test(call) {
			arrive()
			<-gate.Done()
		}
		serve()
		return nil
	})
	return arrived, release
}

// about matches the statuses that name a load balancer.
func about(lb *cloud.LoadBalancer) func(cloud.Call) bool {
	return func(call cloud.Call) bool { return isStatus(call) && strings.Contains(string(call.Body), lb.ID) }
}
