package host

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

const (
	patience = time.Minute
	// The subnets of a site. The last is IPv6.
	front, back, extra, front6 = 0, 1, 2, 3
)

var sites atomic.Int32

// site stands in for a tenant's networks. Each subnet is a Linux bridge that has the gateway's
// address, and the site does for the agents' ports what ovn-controller would.
type site struct {
	t       *testing.T
	number  byte
	bridges [4]netlink.Link

	mu sync.Mutex
	// subnets has the subnet of each port, by id.
	subnets map[string]int
}

func newSite(t *testing.T) *site {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to make namespaces")
	}
	t.Parallel()
	s := &site{t: t, number: byte(sites.Add(1)), subnets: map[string]int{}}
	for subnet := range s.bridges {
		name := fmt.Sprintf("site%d-%d", s.number, subnet)
		s.bridges[subnet] = &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{
			Name: name, HardwareAddr: net.HardwareAddr{2, 0, 0, s.number, byte(subnet), 1},
		}}
		require.NoError(t, netlink.LinkAdd(s.bridges[subnet]))
		require.NoError(t, netlink.LinkSetUp(s.bridges[subnet]))
		// Like port security, this drops a packet that comes through the wrong port for its source address.
		require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/conf/"+name+"/rp_filter", []byte("1"), 0))
		s.own(subnet, 1, true)
	}
	return s
}

func (s *site) address(subnet int, host byte) netip.Prefix {
	if subnet == front6 {
		return netip.PrefixFrom(netip.AddrFrom16([16]byte{0xfd, s.number, 15: host}), 64)
	}
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, s.number, byte(subnet), host}), 24)
}

// own makes an address answer, or no longer.
func (s *site) own(subnet int, host byte, answering bool) {
	address, err := netlink.ParseAddr(s.address(subnet, host).String())
	require.NoError(s.t, err)
	if address.Flags = 2; answering { // That flag skips the search for duplicates.
		require.NoError(s.t, netlink.AddrAdd(s.bridges[subnet], address))
	} else {
		require.NoError(s.t, netlink.AddrDel(s.bridges[subnet], address))
	}
}

func (s *site) port(subnet int, host byte) messages.ProxyPort {
	port := messages.ProxyPort{
		ID:      fmt.Sprintf("port-%d-%d", subnet, host),
		MAC:     net.HardwareAddr{2, 0, 0, s.number, byte(subnet), host}.String(),
		Address: s.address(subnet, host), Gateway: s.address(subnet, 1).Addr(),
	}
	if subnet == front || subnet == front6 {
		port.VIP = s.address(subnet, 250).Addr()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subnets[port.ID] = subnet
	return port
}

// proxy has an HTTP listener on port 80, and a pool with these members.
func (s *site) proxy(host byte, members ...*member) messages.Proxy {
	pool := messages.Pool{
		ID: "pool", Protocol: messages.TCP, Algorithm: messages.RoundRobin,
		Settings: messages.PoolSettings{Application: messages.HTTP},
	}
	for _, m := range members {
		pool.Members = append(pool.Members, m.Member)
	}
	return messages.Proxy{
		ID: fmt.Sprint("proxy-", host), Ports: []messages.ProxyPort{s.port(front, host), s.port(back, host)},
		HealthPort: 1025, PeerPort: 1026, PeerKey: "00ff", Pools: []messages.Pool{pool},
		Listeners: []messages.Listener{{ID: "web", Port: 80, PoolID: "pool", Settings: messages.ListenerSettings{
			Application: messages.HTTP, Timeouts: messages.DefaultTimeouts,
		}}},
	}
}

// member answers with its id. A request for /slow waits until release is closed.
type member struct {
	messages.Member
	sick    atomic.Bool
	waiting atomic.Int32
	release chan struct{}
	// intrusions counts the requests for blockedPath.
	intrusions atomic.Int32
}

func (s *site) member(subnet int, host byte) *member {
	s.own(subnet, host, true)
	m := &member{release: make(chan struct{})}
	m.Member = messages.Member{
		ID: fmt.Sprint("member-", host), Address: s.address(subnet, host).Addr(), Port: 8080, Weight: 1,
	}
	listener, err := net.Listen("tcp", m.Endpoint().String())
	require.NoError(s.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			m.waiting.Add(1)
			<-m.release
		}
		if r.URL.Path == blockedPath {
			m.intrusions.Add(1)
		}
		if m.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, m.ID)
	})}
	go server.Serve(listener) //nolint:errcheck // It returns when the test ends.
	s.t.Cleanup(func() { server.Close() })
	return m
}

// interfaces returns the port ids of a switch's interfaces, by device.
func interfaces(client *ovsdb.Client, conditions ...ovsdb.Condition) (map[string]string, error) {
	results, err := client.Transact(ovsdb.Select("Interface", []string{"name", "external_ids"}, conditions...))
	if err != nil {
		return nil, err
	}
	found := map[string]string{}
	for _, raw := range results[0].Rows {
		var row struct {
			Name string `json:"name"`
			IDs  [2]any `json:"external_ids"`
		}
		if err := json.Unmarshal(raw, &row); err != nil {
			return nil, err
		}
		for _, pair := range row.IDs[1].([]any) {
			if pair := pair.([]any); pair[0] == "iface-id" {
				found[row.Name] = pair[1].(string)
			}
		}
	}
	return found, nil
}

// newSwitch starts a database, and binds each port that is plugged into it.
func (s *site) newSwitch() (*ovsdbtest.Server, *ovsdb.Client) {
	server := ovsdbtest.Switch(s.t)
	client := ovsdbtest.Connect(s.t, ovsdb.Config{
		Database: "Open_vSwitch", Endpoints: []string{server.Endpoint},
		Timeout: patience, RetryMaxInterval: time.Second,
	})
	installed := ovsdb.Map{"ovn-installed": "true"}
	go func() {
		for ctx := s.t.Context(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			unbound, _ := interfaces(client, ovsdb.Condition{"external_ids", "excludes", installed})
			for device, portID := range unbound {
				s.mu.Lock()
				bridge := s.bridges[s.subnets[portID]]
				s.mu.Unlock()
				if link, err := netlink.LinkByName(device); err == nil && netlink.LinkSetMaster(link, bridge) == nil {
					// After a failure, the next round tries again.
					_, _ = client.Transact(ovsdb.Mutate("Interface", ovsdb.Equal("name", device),
						ovsdb.Mutation{"external_ids", "insert", installed}))
				}
			}
		}
	}()
	return server, client
}

func (s *site) eventually(condition func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, condition, patience, 20*time.Millisecond)
}

// fetch returns the body of an answer, on a connection of its own.
func fetch(url string) (string, error) {
	return fetchWith(&http.Transport{DisableKeepAlives: true}, url)
}

func fetchWith(transport *http.Transport, url string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// Go would repeat a GET that fails on a connection which it has used before, and so hide the failure.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s from %s", response.Status, body)
	}
	return string(body), err
}

func address(proxy messages.Proxy) string { return "http://" + proxy.Ports[0].Address.Addr().String() }

// answers counts who answers so many requests.
func (s *site) answers(url string, count int) map[string]int {
	s.t.Helper()
	counts := map[string]int{}
	for range count {
		body, err := fetch(url)
		require.NoError(s.t, err)
		counts[body]++
	}
	return counts
}
