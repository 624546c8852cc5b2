package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"

	"ovnlb/messages"
)

const (
	fileName      = "journal.db"
	formatVersion = 1
)

var (
	metaBucket     = []byte("meta")
	requestsBucket = []byte("requests")
	flagsBucket    = []byte("flags")
	versionKey     = []byte("version")
)

// ErrInUse means that another daemon has the state directory.
var ErrInUse = errors.New("in use by another ovnlb")

var errNewer = errors.New("written by a newer ovnlb")

// Backlog is what an earlier run left.
type Backlog struct {
	Entries []messages.Request
	Flagged []string
	// Lost means that there was no usable journal, so anything may have been left undone.
	Lost bool
	// Damage says why the file was set aside, if it was.
	Damage error
}

// Open locks the state directory and reads its journal. A damaged one is set aside.
func Open(dir string) (*Journal, Backlog, error) {
	unlock, err := lock(dir)
	if err != nil {
		return nil, Backlog{}, fmt.Errorf("state directory %s: %w", dir, err)
	}
	path := filepath.Join(dir, fileName)
	db, backlog, err := read(path)
	if _, system := errors.AsType[syscall.Errno](err); err != nil && !system && !errors.Is(err, errNewer) {
		aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405")
		damage := fmt.Errorf("%w; it is kept as %s", err, aside)
		if err = os.Rename(path, aside); err == nil {
			db, backlog, err = read(path)
			backlog.Damage = damage
		}
	}
	if err != nil {
		return nil, Backlog{}, errors.Join(fmt.Errorf("journal %s: %w", path, err), unlock())
	}
	var sequence uint64
	if n := len(backlog.Entries); n > 0 {
		sequence = backlog.Entries[n-1].Sequence
	}
	return start(db, unlock, sequence), backlog, nil
}

// lock takes the directory itself, since the journal's file may be replaced.
func lock(dir string) (unlock func() error, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		handle.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrInUse
		}
		return nil, err
	}
	return handle.Close, nil
}

func read(path string) (db *bbolt.DB, backlog Backlog, err error) {
	// bbolt panics on a corrupt page, and faults on one that lies past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("corrupt: %v", reason)
		}
		if err != nil && db != nil {
			go db.Close() // blocks for ever if the panic left a lock held
		}
	}()
	_, missing := os.Stat(path)
	if db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second}); err != nil {
		return nil, backlog, err
	}
	if errors.Is(missing, fs.ErrNotExist) {
		if err = syncDir(filepath.Dir(path)); err != nil {
			return db, backlog, err
		}
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		if backlog.Lost = tx.Bucket(metaBucket) == nil; backlog.Lost {
			return initialise(tx)
		}
		return backlog.read(tx)
	})
	return db, backlog, err
}

// syncDir makes a new file's name durable.
func syncDir(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer handle.Close()
	return handle.Sync()
}

func initialise(tx *bbolt.Tx) error {
	for _, name := range [][]byte{metaBucket, requestsBucket, flagsBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(versionKey, []byte(strconv.Itoa(formatVersion)))
}

func (b *Backlog) read(tx *bbolt.Tx) error {
	version, err := strconv.Atoi(string(tx.Bucket(metaBucket).Get(versionKey)))
	if err != nil {
		return fmt.Errorf("no format version: %w", err)
	}
	if version > formatVersion {
		return fmt.Errorf("%w, in format %d: move it away, and its work is recovered from Octavia", errNewer, version)
	}
	err = tx.Bucket(requestsBucket).ForEach(func(key, value []byte) error {
		request, err := decode(binary.BigEndian.Uint64(key), value)
		b.Entries = append(b.Entries, request)
		return err
	})
	if err != nil {
		return err
	}
	return tx.Bucket(flagsBucket).ForEach(func(key, _ []byte) error {
		if !messages.ValidID(string(key)) {
			return fmt.Errorf("flag %q is unreadable", key)
		}
		b.Flagged = append(b.Flagged, string(key))
		return nil
	})
}
