package main

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/ovn"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// start restarts the daemon on a converged cloud.
func (b *bench) start() (rows []row) {
	for _, s := range []*site{b.standalone(b.small), b.standalone(b.large)} {
		var ready, dumped []time.Duration
		writes, calls := s.transactions(), 0
		for range b.repeats {
			s.stopDaemon()
			dumped = append(dumped, s.dump(s.NB, ovn.Northbound(ovsdb.Config{}))+s.dump(s.SB, ovn.Southbound(ovsdb.Config{})))
			calls -= s.outsideCalls()
			ready = append(ready, s.startDaemon())
			s.awaitIdle()
			if len(ready) == b.repeats { // anything put off would show by then
				s.awaitQuiet()
			}
			calls += s.outsideCalls()
		}
		writes = s.transactions() - writes
		rows = append(rows,
			atMost(2, fmt.Sprint("Start to ready at ", s), "ovnlb %.0f, dump %.0f ms", median(ready, milliseconds), median(dumped, milliseconds)),
			row{"  side effects", fmt.Sprintf("%d writes, %d outside calls", writes, calls), "none", metIf(writes == 0 && calls == 0)},
		)
	}
	return rows
}

// dump times ovsdb-client on the columns that the daemon monitors. It takes one table at a time.
func (s *site) dump(database *cloud.Database, monitored ovsdb.Config) time.Duration {
	return timed(func() {
		for _, table := range monitored.Tables {
			arguments := append([]string{"--format=json", "dump", database.Servers[0].Endpoint, monitored.Database, table.Name}, table.Columns...)
			require.NoError(s, exec.Command("ovsdb-client", arguments...).Run())
		}
	})
}
