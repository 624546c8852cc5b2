package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
)

// Service is something that a daemon can call.
type Service string

const (
	Keystone     Service = "keystone"
	NeutronAPI   Service = "neutron"
	OctaviaAPI   Service = "octavia"
	StatusSocket Service = "status"
	GetSocket    Service = "get"
	StatsSocket  Service = "stats"
)

// Call is one request to a service. Method and URL are empty on a socket.
type Call struct {
	Service     Service
	Method, URL string
	Body        []byte
}

// Interceptor stands between a daemon and the services. It may wait before or after calling serve,
// which carries the request out. An error replaces the reply, and is required if serve was skipped.
type Interceptor func(call Call, serve func()) error

// ErrHangUp makes the service close the connection without a reply.
var ErrHangUp = errors.New("hung up")

// ErrNotFound makes Octavia's API and get socket answer as they do for an object that does not exist.
var ErrNotFound = errors.New("not found")

// ErrEmptyList, after serve, empties the lists in a REST API's reply.
var ErrEmptyList = errors.New("empty list")

// HTTPError makes the service answer with this status. The status socket passes it on as its
// status code, and the get socket, which has no way to, hangs up.
type HTTPError int

func (e HTTPError) Error() string { return fmt.Sprint(int(e), " ", http.StatusText(int(e))) }

type switchboard struct {
	mu           sync.Mutex
	interceptors []*Interceptor
	observers    []func(Call)
	calls        map[Service]int
}

// Intercept puts an interceptor in front of the earlier ones, until remove is called.
func (s *switchboard) Intercept(interceptor Interceptor) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interceptors = slices.Concat([]*Interceptor{&interceptor}, s.interceptors)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.interceptors = slices.DeleteFunc(slices.Clone(s.interceptors), func(i *Interceptor) bool { return i == &interceptor })
	}
}

// Observe has a function told of each call as it comes, before any interceptor.
func (s *switchboard) Observe(observer func(Call)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, observer)
}

// Break makes every call to a service fail with err, until mend is called.
func (s *switchboard) Break(service Service, err error) (mend func()) {
	return s.Intercept(func(call Call, serve func()) error {
		if call.Service == service {
			return err
		}
		serve()
		return nil
	})
}

// Calls counts the requests that have come for these services, served or not.
func (s *switchboard) Calls(services ...Service) (total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, service := range services {
		total += s.calls[service]
	}
	return total
}

func (s *switchboard) dispatch(call Call, serve func()) error {
	s.mu.Lock()
	if s.calls == nil {
		s.calls = map[Service]int{}
	}
	s.calls[call.Service]++
	interceptors, observers := s.interceptors, s.observers
	s.mu.Unlock()
	for _, observe := range observers {
		observe(call)
	}
	return through(interceptors, call, serve)
}

func through(interceptors []*Interceptor, call Call, serve func()) error {
	if len(interceptors) == 0 {
		serve()
		return nil
	}
	var inner error
	outer := (*interceptors[0])(call, func() { inner = through(interceptors[1:], call, serve) })
	return errors.Join(outer, inner)
}
