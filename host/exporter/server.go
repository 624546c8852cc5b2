package exporter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"ovnlb/host/haproxy"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

const (
	scrapeTimeout = 3 * time.Second
	// A scrape may take so many bytes for each listener, pool and member, and for the rest. The most is some 5,000 members.
	scrapePerObject, scrapeBase, maxScrape = 16 << 10, 256 << 10, 32 << 20
	// An answer is used again for a second, or for restFactor times as long as it took to make. No cgroup bounds the agent.
	restFactor = 20
)

// Server answers HAProxy, which passes its listener's requests on.
type Server struct {
	http    *http.Server
	network probe.Network
	subject atomic.Pointer[subject]

	mu      sync.Mutex
	answer  []byte
	staleAt time.Time
	// last has each proxy's counters. It keeps their sums from falling, which would look like a restart, while one does not answer.
	last map[string][]byte
}

type subject struct {
	merger
	path  string
	limit int
	// sources has each proxy's health port, by id.
	sources map[string]netip.AddrPort
}

// Serve goes on until Close.
func Serve(listener net.Listener, network probe.Network) *Server {
	s := &Server{network: network, last: map[string][]byte{}}
	s.subject.Store(&subject{})
	s.http = &http.Server{Handler: s, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	go func() { _ = s.http.Serve(listener) }() // It ends with Close.
	return s
}

func (s *Server) Close() { s.http.Close() }

// Describe says which proxy it answers for.
func (s *Server) Describe(proxy messages.Proxy, memoryMiB int) {
	sources := map[string]netip.AddrPort{proxy.ID: netip.AddrPortFrom(proxy.Fronts()[0].Address.Addr(), proxy.HealthPort)}
	for _, peer := range proxy.Peers {
		sources[peer.ID] = netip.AddrPortFrom(peer.Address, proxy.HealthPort)
	}
	backends, objects := haproxy.AmphoraBackends(proxy), len(proxy.Listeners)
	for _, name := range backends {
		poolID, _, _ := strings.Cut(name, ":")
		objects += 1 + len(messages.LoadBalancer{Pools: proxy.Pools}.Pool(poolID).Members)
	}
	s.subject.Store(&subject{merger{backends, memoryMiB}, haproxy.MetricsPath(proxy), min(scrapeBase+objects*scrapePerObject, maxScrape), sources})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	answer := s.current()
	if answer == nil {
		http.Error(w, "No proxy has given its figures.", http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = w.Write(answer) // The client may have gone.
}

func (s *Server) current() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.staleAt) {
		return s.answer
	}
	about := s.subject.Load()
	ids := slices.Sorted(maps.Keys(about.sources)) // Every proxy then gives the same answer.
	texts := make([][]byte, len(ids))
	var fetching sync.WaitGroup
	for i, id := range ids {
		fetching.Go(func() { texts[i], _ = s.fetch(about.sources[id], about) })
	}
	fetching.Wait()
	parsing.Lock()
	defer parsing.Unlock()
	began, earlier := time.Now(), s.last
	s.last, s.answer = map[string][]byte{}, nil
	var scrapes []scrape
	for i, id := range ids {
		text := usedLines(texts[i], "")
		if s.last[id] = usedLines(text, "_total"); text == nil {
			text, s.last[id] = earlier[id], earlier[id]
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		if parsed, err := parser.TextToMetricFamilies(bytes.NewReader(text)); err == nil && len(parsed) > 0 {
			scrapes = append(scrapes, parsed)
		}
	}
	var answer bytes.Buffer
	if slices.ContainsFunc(scrapes, isFresh) && about.write(&answer, scrapes) == nil {
		s.answer = answer.Bytes()
	}
	s.staleAt = time.Now().Add(max(time.Second, restFactor*time.Since(began)))
	return s.answer
}

// parsing is held for all load balancers, since a parsed scrape takes several times the memory of its text.
var parsing sync.Mutex

// usedLines keeps those of the metrics that have one of the amphora's names, and this suffix. A tenant can put a machine
// in a peer's place, so it also drops what has more labels than HAProxy gives.
func usedLines(text []byte, suffix string) (used []byte) {
	const mostLabels = 4
	for line := range bytes.Lines(text) {
		name := bytes.TrimPrefix(bytes.TrimPrefix(line, []byte("# HELP ")), []byte("# TYPE "))
		name = name[:max(0, bytes.IndexAny(name, " {"))]
		if _, known := renamings[string(name)]; (known || string(name) == idleMetric) && bytes.HasSuffix(name, []byte(suffix)) && bytes.Count(line, []byte(`"`)) <= 2*mostLabels {
			used = append(used, line...)
		}
	}
	return used
}

func (s *Server) fetch(source netip.AddrPort, about *subject) ([]byte, error) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		return probe.Dial(s.network, source, scrapeTimeout, about.limit)
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://"+source.String()+about.path, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || len(text) == 0 || response.StatusCode != http.StatusOK {
		return nil, errors.Join(err, errors.New("it has no metrics"))
	}
	return text, nil
}
