package main

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this `directory`")

// assertFits checks that the page needs no sideways scrolling on a phone or a desktop.
func (b *browser) assertFits(name string) {
	for _, screen := range []struct {
		name          string
		width, height int
	}{{"phone", 360, 1400}, {"desktop", 1200, 900}} {
		b.resize(screen.width, screen.height)
		var overflow int
		b.evaluate(&overflow, "document.documentElement.scrollWidth - document.documentElement.clientWidth")
		assert.Zero(b.t, overflow, screen.name)
		if *screenshots != "" {
			b.screenshot(filepath.Join(*screenshots, name+"-"+screen.name+".png"))
		}
	}
}

func TestPageDrawsTreesWithTheUnhealthyFirst(t *testing.T) {
	const markup = `<script>document.title="run"</script><img src=x>`
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	daemon := s.serve()
	b := newBrowser(t)
	b.open("http://" + s.webAddress())
	b.expect(".empty", "no load balancers yet")

	shop := s.web("shop")
	floating, _ := s.Neutron.Associate(shop.PortID, s.router, s.public)
	s.failProbe(shop, 1)
	other := s.home.LoadBalancer()
	other.Name = markup + strings.Repeat("W", 200)
	other.Serve("UDP", 53, s.servers[0].Member(53), s.servers[1].Member(53))
	s.finish(other, s.CreateLoadBalancer(other))
	s.finish(other, s.Update(other.Listeners[0].ID, cloud.Fields{"allowed_cidrs": []string{"192.0.2.0/24"}}))
	s.finish(other, s.Update(other.Pools[0].Members[1].ID, cloud.Fields{"admin_state_up": false}))
	stranded := s.home.LoadBalancer()
	stranded.Name = "stranded"
	require.NoError(t, s.Unattended().CreateLoadBalancer(stranded))

	b.expect("article > header", "^shop DEGRADED ACTIVE$", "^stranded PENDING_CREATE$", "^"+regexp.QuoteMeta(markup))
	b.expect("dl", "ID "+shop.ID+" Project "+cloud.Tenant, "VIP "+stranded.Address)
	b.expect(".tree > li > .node", "VIP "+shop.Address+" Floating IP "+floating.Address)
	b.expect(".listener", "^Listener TCP 80 DEGRADED$", "only from 192.0.2.0/24")
	b.expect(".listener + ul .pool + ul .member",
		s.servers[1].Address()+":8080 ERROR No traffic: its probe has been failing", "ONLINE", "ONLINE",
		":53 OFFLINE No traffic: the member is disabled")
	assert.Empty(t, b.texts("img, main script"))
	var tops, lefts []float64
	const members = `[...document.querySelectorAll("article:first-child .member")]
		.map((e) => e.getBoundingClientRect()[arguments[0]])`
	b.evaluate(&tops, members, "top")
	b.evaluate(&lefts, members, "left")
	assert.IsIncreasing(t, tops, "members stand one below the other")
	assert.Equal(t, []float64{lefts[0], lefts[0], lefts[0]}, lefts)
	b.click("summary")
	b.expect("#actors", "sweeper")
	b.evaluate(nil, "scrollTo(0, 0)")
	b.assertFits("three")

	daemon.Stop(syscall.SIGKILL)
	b.expect("#doubts", "This is out of date")
}

func TestPageWithAThousandLoadBalancers(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	s.serve()
	wide := s.Neutron.AddNetwork("10.8.0.0/20")
	s.Neutron.Plug(s.router, wide)
	var all []*cloud.LoadBalancer
	for i := range 998 {
		lb := wide.LoadBalancer()
		lb.Name = fmt.Sprintf("app-%03d", i)
		if name, special := map[int]string{996: "db", 997: "app"}[i]; special {
			lb.Name = name
		}
		lb.Serve("TCP", 443, s.servers[0].Member(8443), s.servers[1].Member(8443))
		require.NoError(t, s.CreateLoadBalancer(lb))
		all = append(all, lb)
	}
	large := wide.LoadBalancer()
	large.Name = "workers"
	pool, workers := large.Serve("TCP", 80), s.Neutron.AddServers(wide, 40)
	for _, server := range workers {
		pool.Members = append(pool.Members, server.Member(80))
	}
	pool.Monitor = new(cloud.Monitor)
	require.NoError(t, s.CreateLoadBalancer(large))
	for _, lb := range append(all, large) {
		s.finish(lb, nil)
	}
	s.Probe("offline", cloud.Backend{Server: workers[39], Port: 80, Protocol: "tcp"})
	shop := s.web("zoo")
	floating, _ := s.Neutron.Associate(shop.PortID, s.router, s.public)
	for i := range s.servers {
		s.failProbe(shop, i)
	}
	b := newBrowser(t)
	b.open("http://" + s.webAddress())

	b.expect("article > header", "^zoo ERROR ACTIVE", "^workers DEGRADED", "^app ONLINE")
	b.expect("#statuses", "Error ?1 Degraded ?1 Attention ?0 Pending ?0 Online ?998")
	b.expect("#count", "^1–25 of 1.?000$")
	b.assertFits("thousand")

	const workerRows = "article:nth-child(2) .member"
	b.expect(workerRows, workers[39].Address()+":80 ERROR")
	assert.Len(t, b.texts(workerRows), 8)
	b.click(".more")
	assert.Len(t, b.texts(workerRows), 40)

	b.call(http.MethodPost, "/refresh", nil, nil)
	b.expect(".more", "Show fewer")

	b.click("#next")
	b.expect("h3", "^app-022$")
	b.call(http.MethodPost, "/refresh", nil, nil)
	b.expect("#count", "^26–50 of")
	b.click(`#statuses [data-status="DEGRADED"]`)
	b.expect("#count", "^1–1 of 1$")
	b.call(http.MethodPost, "/back", nil, nil)
	b.expect("#count", "^26–50 of")
	b.click(`#statuses [data-status="DEGRADED"]`)
	b.typeInto("#search", "APP-777") // The status filter would hide it.
	b.expect("h3", "^app-777$")

	member, endpoint := pool.Members[11], workers[11].Address()+":80"
	for text, wanted := range map[string]struct{ name, member string }{
		"app": {"app", ""}, "db": {"db", ""}, "app-500": {"app-500", ""},
		all[600].ID: {"app-600", ""}, all[601].PortID: {"app-601", ""}, all[602].Listeners[0].ID: {"app-602", ""},
		all[10].Address: {"app-010", ""}, all[11].Address + "/32": {"app-011", ""},
		"https://" + all[12].Address + ":443/cart?x=%zz": {"app-012", ""}, floating.Address: {"zoo", ""},
		"https://horizon.example/project/load_balancer/" + all[603].ID: {"app-603", ""},
		workers[11].Address(): {"workers", endpoint}, endpoint: {"workers", endpoint}, member.ID: {"workers", endpoint},
		"http://" + endpoint + "/": {"workers", endpoint}, workers[11].Address() + "/32": {"workers", endpoint},
	} {
		b.open("http://" + s.webAddress() + "/?search=" + url.QueryEscape(text))
		b.expect("article > header", "^"+wanted.name+" .* exact match$")
		assert.Len(t, b.texts("mark"), 1, text)
		if text != "app" {
			assert.Len(t, b.texts("article"), 1, text)
		}
		if wanted.member != "" {
			b.expect("[data-match]", "^"+wanted.member+" ")
			assert.True(t, b.inView("[data-match]"), text)
		}
	}
	b.open("http://" + s.webAddress() + "/?search=" + all[604].ID[:8])
	b.expect("h3", "^app-604$")
	b.open("http://" + s.webAddress() + "/?search=" + member.ID)
	b.expect("[data-match]", endpoint)
	b.assertFits("search")
}

func TestAClosedGroupIsFoundWithoutAMonitorAndOnAnotherPage(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	s.serve()
	for i := range 27 {
		lb := s.home.LoadBalancer()
		lb.Name = fmt.Sprintf("app-%02d", i)
		lb.Serve("TCP", 80, s.servers[i/26].Member(8080))
		s.finish(lb, s.CreateLoadBalancer(lb))
	}
	port := s.NB.Select("Logical_Switch_Port", cloud.Named(s.servers[1].ID))[0].Text("_uuid")
	s.NB.Commit(
		ovsdb.Insert("ACL", "rule", ovsdb.Row{"direction": "to-lport", "priority": 1001, "match": "outport == @neutron_pg_drop && ip", "action": "drop"}),
		ovsdb.Insert("Port_Group", "", ovsdb.Row{"name": "neutron_pg_drop", "ports": ovsdb.UUID(port), "acls": ovsdb.NamedUUID("rule")}),
	)
	b := newBrowser(t)
	b.open("http://" + s.webAddress())

	b.expect("article > header", "^app-26 ONLINE ACTIVE security group closed$", "^app-00 ONLINE ACTIVE$")
	b.expect("#statuses", "Attention ?1 ")
}
