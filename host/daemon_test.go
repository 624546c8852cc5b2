package host

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

// joined is a real daemon and a real agent, in a cloud whose one subnet is the site's front.
type joined struct {
	*node
	*cloud.Cloud
	controller *cloud.Host
	subnet     cloud.Subnet
	stopDaemon func()
}

func newJoined(t *testing.T) *joined {
	s := newSite(t)
	j := &joined{node: s.newNode("a"), Cloud: cloud.New(t, cloud.Options{})}
	j.subnet = j.Neutron.AddNetwork(s.address(front, 0).String())
	j.Neutron.AddRouter(j.subnet)
	fleet := j.NewFleet()
	j.controller = j.NewHost(fleet.Listen())
	j.controller.Provider = messages.ProviderOVNLB
	j.settings.Config.TLSFile, j.settings.Config.Daemons = fleet.Enrol(j.name)
	j.startDaemon()
	j.start()
	return j
}

func (j *joined) startDaemon() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	log := zerolog.New(zerolog.NewTestWriter(j.t)).Level(zerolog.InfoLevel)
	running.Go(func() { assert.NoError(j.t, steps.Serve(ctx, j.controller.ConfigFile, log, nil)) })
	j.stopDaemon = func() {
		cancel()
		running.Wait()
	}
	j.t.Cleanup(j.stopDaemon)
	j.controller.AwaitReady()
}

func (j *joined) create(protocol string, members ...*member) *cloud.LoadBalancer {
	lb := j.subnet.LoadBalancer()
	pool := lb.Serve(protocol, 80)
	lb.KeepInOVN()
	pool.Monitor = &cloud.Monitor{Type: "HTTP", Delay: 1, Timeout: 1, Rise: 1, Fall: 1}
	for _, m := range members {
		pool.Members = append(pool.Members, &cloud.Member{Address: m.Address.String(), Port: int(m.Port), SubnetID: cloud.Ref(j.subnet.ID)})
	}
	// It is refused until the agent has dialled.
	j.eventually(func(t *assert.CollectT) { assert.NoError(t, j.controller.CreateLoadBalancer(lb)) })
	j.awaitStatus(lb.Listeners[0].ID, messages.Online)
	return lb
}

func (j *joined) awaitStatus(id string, operating messages.Operating) {
	j.t.Helper()
	j.eventually(func(t *assert.CollectT) {
		assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: operating}, j.Octavia.Status(id))
	})
}

func (j *joined) restartBoth() {
	j.stopDaemon()
	j.kill()
	j.start()
	j.startDaemon()
}

// leftovers lists the agent's namespaces and switch ports.
func (j *joined) leftovers() (names []string) {
	entries, _ := os.ReadDir("/run/netns")
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namespaceName(j.name, "")) {
			names = append(names, entry.Name())
		}
	}
	plugged, err := interfaces(j.vswitch)
	require.NoError(j.t, err)
	for device := range plugged {
		names = append(names, device)
	}
	return names
}

func TestTheRealDaemonRunsAProxyOnTheRealAgent(t *testing.T) {
	j := newJoined(t)
	first, second := j.member(front, 100), j.member(front, 101)
	lb := j.create("HTTP", first, second)
	url := "http://" + j.Balancers(cloud.Named(lb.ID))[0].VIPs[lb.Address+":80"]
	assert.Len(t, j.answers(url, 8), 2)
	site := messages.ProxySite{LoadBalancerID: lb.ID, Host: j.name}
	uid := j.uid(messages.Proxy{ID: site.ID()})
	master := processes(uid)[0]

	j.restartBoth()
	first.sick.Store(true)
	j.awaitStatus(lb.Pools[0].Members[0].ID, messages.Down)
	assert.Equal(t, map[string]int{second.ID: 2}, j.answers(url, 2))
	j.eventually(func(t *assert.CollectT) {
		all := j.Octavia.Statistics(lb.Listeners[0].ID)
		assert.True(t, len(all) > 0 && all[len(all)-1].Connections == 10, "%v", all)
	})
	require.NoError(t, j.controller.Update(lb.Pools[0].Members[1].ID, cloud.Fields{"admin_state_up": false}))
	j.awaitStatus(lb.Pools[0].Members[1].ID, messages.Offline)
	_, err := fetch(url)
	require.ErrorContains(t, err, "503", "the status came before the change was served")
	assert.Equal(t, master, processes(uid)[0])

	j.eventually(func(t *assert.CollectT) { assert.NoError(t, j.controller.Delete(lb.ID)) })
	j.eventually(func(t *assert.CollectT) { assert.Zero(t, len(processes(uid))+len(j.leftovers())) })
}

func TestTheRealDaemonRemovesWhatTheRealAgentKeptWhileItWasStopped(t *testing.T) {
	j := newJoined(t)
	m := j.member(front, 100)
	probed, proxied := j.create("TCP", m), j.create("HTTP", m)
	m.sick.Store(true)
	j.awaitStatus(probed.Pools[0].Members[0].ID, messages.Down)
	require.Len(t, j.leftovers(), 4)

	j.kill()
	for _, lb := range []*cloud.LoadBalancer{probed, proxied} {
		j.eventually(func(t *assert.CollectT) { assert.NoError(t, j.controller.Delete(lb.ID)) })
		j.eventually(func(t *assert.CollectT) { assert.Empty(t, j.Balancers(cloud.Named(lb.ID))) })
	}
	j.restartBoth()

	j.eventually(func(t *assert.CollectT) { assert.Empty(t, j.leftovers()) })
}
