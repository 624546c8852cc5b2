// Command render writes the files of a proxy into the current directory. It reads a load balancer as Octavia hands it to
// a driver, and takes it the same way as a daemon and a host agent do. Its argument is the address to listen at.
package main

import (
	"errors"
	"log"
	"net/netip"
	"os"

	"github.com/go-json-experiment/json"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/octavia/models"
	"ovnlb/ovn/lb/intent"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: render ADDRESS <LOAD_BALANCER")
	}
	if err := render(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func render(listenAt string) error {
	var model models.LoadBalancer
	readErr := json.UnmarshalRead(os.Stdin, &model)
	balancer, convertErr := model.Convert()
	address, addressErr := netip.ParseAddr(listenAt)
	if err := errors.Join(readErr, convertErr, addressErr); err != nil {
		return err
	}
	config, err := haproxy.Render(specify(balancer, address), haproxy.Limits{Connections: 500, Threads: 1})
	if err != nil {
		return err
	}
	config.Files[haproxy.ConfigFile] = messages.Secret(config.Text)
	config.Files[haproxy.StateFile] = messages.Secret(config.States(nil))
	for _, secret := range model.Secrets() {
		config.Files[haproxy.SecretFile(secret.ID())] = secret
	}
	err = os.Mkdir(haproxy.SocketDirectory, 0o700)
	for name, content := range config.Files {
		err = errors.Join(err, os.WriteFile(name, []byte(content), 0o600))
	}
	return err
}

func specify(balancer messages.LoadBalancer, address netip.Addr) messages.Proxy {
	header := messages.Header{
		Verb: messages.Create, Target: messages.Object{Kind: messages.KindLoadBalancer, ID: balancer.ID},
		LoadBalancerID: balancer.ID, Provider: messages.ProviderOVNLB,
	}
	proxy := messages.Proxy{
		ID: "proxy", LoadBalancerID: balancer.ID, HealthPort: 65534, PeerPort: 65533, PeerKey: "key",
		Ports: []messages.ProxyPort{{Address: netip.PrefixFrom(address, address.BitLen()), VIP: balancer.VIPs[0].Address}},
	}
	asked := intent.Apply(intent.Intent{}, messages.LoadBalancerOperation{Header: header, LoadBalancer: balancer.ProxiedByDefault()})
	proxy.Listeners, proxy.Pools = asked.ProxiedObjects()
	return proxy
}
