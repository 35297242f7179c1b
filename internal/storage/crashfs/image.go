package crashfs

import (
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// A node is a file or directory, as it was when last synced.
type node struct {
	file    *os.File // held open, so that the inode is not reused
	path    string   // where it was last seen
	dir     bool
	data    []byte
	modTime time.Time
	entries map[string]*node
}

// PowerCut returns a new directory that holds only what was synced.
func (f *FS) PowerCut() string { return f.image(nil) }

// PartialCut is PowerCut on a disk that had also got round to some unsynced
// work: each unsynced change of a name is kept or lost by itself, and a file's
// unsynced bytes are kept up to some point.
func (f *FS) PartialCut(seed uint64) string { return f.image(rand.New(rand.NewPCG(seed, 0))) }

func (f *FS) image(luck *rand.Rand) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	dest := f.t.TempDir()
	f.restore(f.lookup(f.root), dest, luck, map[*node]string{})
	return dest
}

func (f *FS) restore(n *node, dest string, luck *rand.Rand, done map[*node]string) {
	if !n.dir {
		if first, ok := done[n]; ok {
			f.must(os.Link(first, dest))
			return
		}
		done[n] = dest
		data := n.data
		if luck != nil {
			now := f.contents(n)
			kept := luck.IntN(len(now) + 1)
			data = append(now[:kept:kept], data[min(kept, len(data)):]...)
		}
		f.must(os.WriteFile(dest, data, 0o666))
		f.must(os.Chtimes(dest, n.modTime, n.modTime))
		return
	}
	f.must(os.MkdirAll(dest, 0o777))
	var now map[string]*node
	if luck != nil {
		now = f.list(n)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(n.entries)), maps.Keys(now))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		child := n.entries[name]
		if luck != nil && luck.IntN(2) == 0 {
			child = now[name]
		}
		if child != nil {
			f.restore(child, filepath.Join(dest, name), luck, done)
		}
	}
}

func (f *FS) sync(n *node) {
	if n.dir {
		n.entries = f.list(n)
		return
	}
	info, err := n.file.Stat()
	f.must(err)
	n.data, n.modTime = f.contents(n), info.ModTime()
}

func (f *FS) syncTree(n *node) {
	f.sync(n)
	for _, child := range n.entries {
		f.syncTree(child)
	}
}

func (f *FS) contents(n *node) []byte {
	data, err := io.ReadAll(io.NewSectionReader(n.file, 0, math.MaxInt64))
	f.must(err)
	return data
}

// list returns a directory's entries as they are now: none if it is gone.
func (f *FS) list(dir *node) map[string]*node {
	nodes := map[string]*node{}
	if f.lookup(dir.path) != dir {
		return nodes
	}
	entries, _ := os.ReadDir(dir.path)
	for _, e := range entries {
		if n := f.lookup(filepath.Join(dir.path, e.Name())); n != nil {
			nodes[e.Name()] = n
		}
	}
	return nodes
}

func (f *FS) lookup(path string) *node {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	n := f.node(info, path)
	if n != nil {
		n.path = path
	}
	return n
}

func (f *FS) node(info fs.FileInfo, path string) *node {
	inode := info.Sys().(*syscall.Stat_t).Ino
	if f.nodes[inode] == nil {
		file, err := os.Open(path)
		if err != nil {
			return nil
		}
		f.nodes[inode] = &node{file: file, path: path, dir: info.IsDir()}
	}
	return f.nodes[inode]
}

func (f *FS) must(err error) {
	if err != nil {
		f.t.Errorf("crashfs: %v", err)
	}
}
