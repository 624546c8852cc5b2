package journal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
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
	FileName      = "journal.db"
	formatVersion = 1
)

var (
	metaBucket        = []byte("meta")
	requestsBucket    = []byte("requests")
	flagsBucket       = []byte("flags")
	generationsBucket = []byte("generations")
	versionKey        = []byte("version")
)

// ErrInUse means that another daemon has the state directory.
var ErrInUse = errors.New("in use by another ovnlb")

var (
	errNewer   = errors.New("written by a newer ovnlb")
	errDamaged = errors.New("damaged")
)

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
	path := filepath.Join(dir, FileName)
	db, backlog, err := open(path)
	if errors.Is(err, errDamaged) {
		aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405")
		damage := fmt.Errorf("%w; it is kept as %s", err, aside)
		if err = os.Rename(path, aside); err == nil {
			db, backlog, err = open(path)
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

func open(path string) (db *bbolt.DB, backlog Backlog, err error) {
	backlog.Lost = true
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if backlog, err = readAndCopy(path); err != nil {
			return nil, backlog, err
		}
	}
	if db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second}); err != nil {
		return nil, backlog, err
	}
	if err = cmp.Or(syncDir(filepath.Dir(path)), db.Update(initialise)); err != nil {
		return nil, backlog, errors.Join(err, db.Close())
	}
	return db, backlog, nil
}

// readAndCopy replaces the file by a fresh copy of its contents. bbolt has no checksum on its list
// of free pages and trusts it when it writes, so a damaged list would fail every later write.
func readAndCopy(path string) (backlog Backlog, err error) {
	old, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, ReadOnly: true})
	if _, system := errors.AsType[syscall.Errno](err); system {
		return backlog, err
	} else if err != nil {
		return backlog, fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer old.Close()
	// bbolt panics on a corrupt page, and faults on one that lies past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%w: %v", errDamaged, reason)
		}
	}()
	if err = old.View(backlog.read); err == nil {
		err = replaceByCopy(old)
	}
	switch _, system := errors.AsType[syscall.Errno](err); {
	case system: // on a full disk the old file has to do
		return backlog, nil
	case err != nil && !errors.Is(err, errNewer):
		return backlog, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return backlog, err
}

func replaceByCopy(old *bbolt.DB) error {
	path := old.Path() + ".new"
	_ = os.Remove(path) // a crash may have left one
	defer os.Remove(path)
	fresh, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return err
	}
	defer fresh.Close()
	if err := bbolt.Compact(fresh, old, 0); err != nil {
		return err
	}
	return os.Rename(path, old.Path())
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
	for _, name := range [][]byte{metaBucket, requestsBucket, flagsBucket, generationsBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(versionKey, []byte(strconv.Itoa(formatVersion)))
}

func (b *Backlog) read(tx *bbolt.Tx) error {
	if first, _ := tx.Cursor().First(); first == nil {
		b.Lost = true
		return nil
	}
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
