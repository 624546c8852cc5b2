package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"ovnlb/host/haproxy"
	"ovnlb/host/jail"
	"ovnlb/host/proxy/life"
	"ovnlb/messages"
)

const (
	ledgerFile  = "traffic.json"
	membersFile = "members.json"
)

func (a *actor) open(e life.Open) {
	a.beginThen(func(ctx context.Context) func() life.Event {
		var found life.Opened
		var d *directory
		var process *jail.Process
		err := a.host.limitSetup(ctx, func() (err error) {
			path := a.host.directoryPath(a.id)
			if d, err = openDirectory(path); err == nil && d == nil && e.Create {
				d, err = makeDirectory(path)
			}
			if err == nil && d != nil {
				found = a.readDirectory(d)
				process, err = findMaster(d.uid)
			}
			if wanted := found.Record.Wanted; process != nil && wanted != nil {
				a.logError(a.host.confine(a.id, wanted.Size, process))
			}
			return err
		})
		return func() life.Event {
			if found.Running = process != nil; err == nil {
				a.directory = d
				a.watch(process)
			}
			return life.Finished{Result: found, Err: err}
		}
	})
}

// readDirectory goes on without any file that is lost or damaged.
func (a *actor) readDirectory(d *directory) life.Opened {
	record, err := d.loadRecord()
	a.logError(err)
	found := life.Opened{Exists: true, Record: record, Ledger: life.NewLedger(rand.Text())}
	if d.load(ledgerFile, &found.Ledger) != nil {
		found.Ledger = life.NewLedger(rand.Text())
	}
	err = d.load(membersFile, &found.Members)
	if a.logError(err); err != nil || found.Members == nil {
		found.Members = map[string]messages.ProbeResult{}
	}
	for _, result := range a.host.reports.Members(a.id) { // These are from before a crash of this actor.
		found.Members[result.MemberID] = result
	}
	return found
}

func (a *actor) saveTraffic(e life.SaveTraffic) life.Event {
	err := a.directory.saveSealed(ledgerFile, e.Ledger)
	if err == nil {
		for _, traffic := range e.Reports {
			a.host.reports.SetTraffic(traffic)
		}
	}
	return life.TrafficSaved{Err: err}
}

// sync prunes last, because the record that is saved must never need a secret that is gone.
func (d *directory) sync(e life.SyncFiles) (result life.FilesSynced, err error) {
	err = d.restore()
	for _, id := range e.Needed {
		if d.hasSecret(id) {
			continue
		}
		if secret, sent := e.Secrets[id]; sent && secret.ID() == id && err == nil {
			if err = d.write(haproxy.SecretFile(id), string(secret), forJail); err == nil {
				result.Gained = true
				continue
			}
		}
		result.Missing = append(result.Missing, id)
	}
	if err == nil {
		err = d.saveRecord(e.Record)
	}
	if err == nil && e.Keep != nil {
		err = d.prune(e.Keep)
	}
	return result, err
}

// Secret returns one that a proxy has, or the empty one.
func (h *Host) Secret(proxyID string, id messages.SecretID) messages.Secret {
	d := &directory{path: h.directoryPath(proxyID)}
	if !messages.ValidID(proxyID) || !d.hasSecret(id) {
		return ""
	}
	text, _ := d.read(haproxy.SecretFile(id)) // It may just have been deleted.
	return messages.Secret(text)
}

func (d *directory) hasSecret(id messages.SecretID) bool {
	return messages.ValidID(string(id)) && d.has(haproxy.SecretFile(id))
}

// install writes a configuration under a name, with the files that it names apart from the secrets.
func (d *directory) install(name string, config haproxy.Config) (err error) {
	for name, content := range config.Files {
		if !d.has(name) {
			err = errors.Join(err, d.write(name, string(content), forJail))
		}
	}
	return errors.Join(err, d.write(name, config.Text, forJail))
}

// prepare readies the files for a start or a reload. That goes ahead without the members' states if they cannot
// be written, as on a full tmpfs.
func (a *actor) prepare(d *directory, files life.Files) error {
	config := enclosed(files.Config)
	installErr := errors.Join(d.install(haproxy.ConfigFile, config),
		d.write(haproxy.StateFile, config.States(files.MembersUp), forJail))
	if err := d.verify(files.Secrets, haproxy.ConfigFile, config); err != nil {
		return cmp.Or(installErr, err)
	}
	a.logError(installErr)
	return nil
}

// enclosed makes HAProxy refuse the configuration if its end is cut off. The part that is left could
// otherwise be valid, and lack a policy.
func enclosed(config haproxy.Config) haproxy.Config {
	config.Text = ".if 1\n" + config.Text + ".endif\n"
	return config
}

// verify checks every file from which HAProxy learns what to block.
func (d *directory) verify(secrets []messages.SecretID, name string, config haproxy.Config) error {
	damaged := func(name string) error { return fmt.Errorf("%s in %s is lost or damaged", name, d.path) }
	if !d.holds(name, config.Text, forJail) {
		return damaged(name)
	}
	for name := range config.Files {
		if !d.has(name) {
			return damaged(name)
		}
	}
	for _, id := range secrets {
		if !d.hasSecret(id) {
			return damaged(haproxy.SecretFile(id))
		}
	}
	return nil
}
