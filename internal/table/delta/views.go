package delta

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/internal/schema"
)

// A view tells tools that do not speak Delta what the log says. Silt never reads
// one for its contents. Only tables with Silt's layout have views.
type view struct {
	key     string
	version int64
	body    any // a *manifest or a *stream
}

type manifest struct {
	Generation int64        `json:"generation"`
	Files      []string     `json:"files"`
	SortOrder  schema.Order `json:"sort_order,omitempty"`
}

// stream has the names and forms of Parseable's stream.json.
type stream struct {
	CreatedAt          string          `json:"created-at"`
	CustomPartition    string          `json:"custom_partition,omitempty"`
	TimePartition      string          `json:"time_partition,omitempty"`
	TimePartitionLimit string          `json:"time_partition_limit,omitempty"`
	StaticSchema       string          `json:"static_schema_flag,omitempty"`
	Retention          []retentionTask `json:"retention,omitempty"`
	SortOrder          schema.Order    `json:"sort_order,omitempty"`
}

type retentionTask struct {
	Description string `json:"description"`
	Action      string `json:"action"`
	Duration    string `json:"duration"`
}

// manifest states an order only if every file in the directory has it.
func (st *state) manifest(dir string) *manifest {
	m := &manifest{Generation: st.version, Files: []string{}}
	var order string
	for i, f := range oldestFirst(st.dirs[dir]) {
		if m.Files = append(m.Files, path.Base(f.name)); i == 0 {
			order = f.Tags[tagOrder]
		} else if f.Tags[tagOrder] != order {
			order = ""
		}
	}
	entries, _ := splitList(order)
	m.SortOrder = schema.ParseOrder(entries)
	return m
}

func (m *meta) stream() *stream {
	config := m.Configuration
	s := &stream{
		CreatedAt:       time.UnixMilli(m.CreatedTime).UTC().Format(time.RFC3339Nano),
		CustomPartition: config[PropCustomPartition], TimePartition: config[PropTimePartition],
		TimePartitionLimit: strings.TrimSuffix(config[PropTimePartitionLimit], "d"),
		StaticSchema:       config[PropStaticSchema], SortOrder: m.def.Order,
	}
	if keep := config[PropRetention]; keep != "" {
		s.Retention = []retentionTask{{"delete rows after " + keep, "delete", keep}}
	}
	return s
}

func (l *Log) views(ctx context.Context, dirs []string, withStream bool) (views []view, err error) {
	err = l.view(ctx, func(st *state) error {
		if !st.meta.own() {
			return nil
		}
		for _, dir := range dirs {
			if isInside(dir) {
				views = append(views, view{path.Join(dir, manifestName), st.version, st.manifest(dir)})
			}
		}
		if withStream {
			views = append(views, view{streamKey, st.version, st.meta.stream()})
		}
		return nil
	})
	return views, err
}

// says reports whether a body has the view's contents, whatever its generation.
func (v view) says(body any) bool {
	if mine, ok := v.body.(*manifest); ok {
		other := body.(*manifest)
		return slices.Equal(mine.Files, other.Files) && slices.Equal(mine.SortOrder, other.SortOrder)
	}
	return reflect.DeepEqual(v.body, body)
}

// publishViews writes the manifests of dirs, and perhaps stream.json.
//
// It takes no lock, so it can write over the newer view of a later commit. It
// looks again afterwards and mends that; on a table so busy that it never catches
// up, the next commit does.
func (l *Log) publishViews(ctx context.Context, dirs []string, withStream bool) error {
	const rounds = 3
	written := map[string]any{}
	for range rounds {
		views, err := l.views(ctx, dirs, withStream)
		if err != nil || len(views) == 0 {
			return err
		}
		for _, v := range views {
			if last := written[v.key]; last == nil || !v.says(last) {
				if err := l.putView(ctx, v); err != nil {
					return err
				}
				written[v.key] = v.body
			}
		}
		if !l.has(ctx, entryKey(views[0].version+1)) {
			break
		}
	}
	return nil
}

func (l *Log) putView(ctx context.Context, v view) error {
	data, err := json.Marshal(v.body)
	if err != nil {
		return err
	}
	// A directory that has been vacuumed away needs no manifest.
	if err := l.objects.PutHint(ctx, v.key, append(data, '\n')); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// restoreViews writes the views that are missing, broken or stale.
func (l *Log) restoreViews(ctx context.Context) error {
	dirs := map[string]bool{}
	err := l.view(ctx, func(st *state) error {
		for dir := range st.dirs {
			dirs[dir] = true
		}
		for name := range st.tombstones {
			dirs[path.Dir(name)] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	views, err := l.views(ctx, slices.Sorted(maps.Keys(dirs)), true)
	if err != nil {
		return err
	}
	var stale []string
	staleStream := false
	for _, v := range views {
		found := reflect.New(reflect.TypeOf(v.body).Elem()).Interface()
		if data, err := l.objects.Get(ctx, v.key); err == nil && json.Unmarshal(data, found) == nil && v.says(found) {
			continue
		}
		if v.key == streamKey {
			staleStream = true
		} else {
			stale = append(stale, path.Dir(v.key))
		}
	}
	return l.publishViews(ctx, stale, staleStream)
}
