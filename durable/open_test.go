package durable_test

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/bide/bide"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/internal/testserver"
)

func TestOpenAtOnce(t *testing.T) {
	forEachUncreatedStore(t, func(t *testing.T, location string) {
		var children []*process
		for range 4 {
			children = append(children, startChild(t, "open", location))
		}
		for _, p := range children {
			if err := p.Wait(); err != nil {
				t.Error(err, &p.log)
			}
		}
		if jobs := listJobs(t, openStore(t, location)); len(jobs) != len(children) {
			t.Errorf("%d jobs", len(jobs))
		}
	})
}

// Goroutines start closer together than processes can.
func TestOpenAtOnceInOneProcess(t *testing.T) {
	forEachUncreatedStore(t, func(t *testing.T, location string) {
		openConcurrently(t, location, 8)
	})
}

func openConcurrently(t *testing.T, location string, count int) {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for range count {
		wg.Go(func() {
			s, err := durable.Open(ctx, location)
			if err == nil {
				err = s.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestSQLiteCommitsReachTheDisk(t *testing.T) {
	t.Parallel()
	db := openStore(t, newSQLite(t)).DB()
	if synchronous, fullFsync := queryInt(t, db, "PRAGMA synchronous"), queryInt(t, db, "PRAGMA fullfsync"); synchronous != 2 || fullFsync != 1 {
		t.Errorf("synchronous is %d and fullfsync %d, expected 2 (FULL) and 1", synchronous, fullFsync)
	}
}

func readDirectory(dir string) map[string]string {
	files := map[string]string{}
	for _, e := range must(os.ReadDir(dir)) {
		if !strings.HasSuffix(e.Name(), "-shm") { // an index that every reader rebuilds
			files[e.Name()] = string(must(os.ReadFile(filepath.Join(dir, e.Name()))))
		}
	}
	return files
}

func TestForeignFileIsUnchanged(t *testing.T) {
	t.Parallel()
	database := func(statements string, crashed bool) map[string]string {
		dir := t.TempDir()
		db := must(sql.Open("sqlite", filepath.Join(dir, "f")))
		defer db.Close()
		must(db.Exec(statements))
		if !crashed {
			requireNoError(t, db.Close())
		}
		return readDirectory(dir)
	}
	for name, files := range map[string]map[string]string{
		"one byte":      {"f": "\n"},
		"short text":    {"f": "notes\n"},
		"long text":     {"f": strings.Repeat("notes\n", 5000)},
		"database":      database("CREATE TABLE t (x)", false),
		"marked":        database("PRAGMA application_id = 7", false),
		"WAL":           database("PRAGMA journal_mode = WAL; CREATE TABLE t (x)", false),
		"WAL, unfolded": database("PRAGMA journal_mode = WAL; CREATE TABLE t (x)", true),
	} {
		dir := t.TempDir()
		for file, text := range files {
			requireNoError(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
		}
		_, err := durable.Open(t.Context(), filepath.Join(dir, "f"))
		expectError(t, fmt.Errorf("%s: %w", name, err), "not a store")
		if !maps.Equal(readDirectory(dir), files) {
			t.Errorf("%s: the directory has changed", name)
		}
	}
}

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	names := []string{"jobs.db", "my jobs #1 100%.db", "a@b.db", "empty.db"}
	if runtime.GOOS != "windows" {
		names = append(names, "a?mode=ro.db")
	}
	requireNoError(t, os.WriteFile("empty.db", nil, 0o600))
	for _, name := range names {
		requireNoError(t, openStore(t, " "+name+"\r\n").Close())
		if must(os.Stat(name)).Size() == 0 {
			t.Errorf("%q is empty", name)
		}
	}
	for location, expected := range map[string]string{
		"": "empty", ".": "not a regular file", "missing/jobs.db": "missing",
		":memory:": "plain path", "file:jobs.db": "plain path", "sqlite://jobs.db": "plain path",
	} {
		_, err := durable.Open(t.Context(), location)
		expectError(t, err, expected)
	}
	if files := readDirectory("."); len(files) != len(names) {
		t.Errorf("%d files for %d stores", len(files), len(names))
	}
}

func TestNoPasswordInErrors(t *testing.T) {
	host := must(url.Parse(newPostgres(t))).Host
	closed := must(testserver.FreeAddr())
	t.Chdir(t.TempDir())
	for location, expected := range map[string]string{
		"postgres://bide:hunter2@HOST/postgres":                               "password authentication failed",
		"postgres://HOST/postgres?user=bide&password=hunter2":                 "password authentication failed",
		"postgres://bide:hunter2@" + closed:                                   "refused",
		"postgres://bide:hunter2@HOST/db?sslmode=perhaps":                     "sslmode",
		"postgres://HOST/db?password=hunter2&sslpassword=hunter2&sslmode=non": "sslmode",
		"postgres://bide:hunter2@HOST:port/db":                                "malformed",
		"postgres://bide:hunter2%@HOST":                                       "malformed",
		"postgres://bide:a hunter2@HOST":                                      "malformed",
		"postgres://HOST/db?password=a&hunter2":                               "malformed",
		"postgres://HOST/db&password=hunter2":                                 "malformed",
		"postgres://HOST/db?sslmode=disable?password=hunter2":                 "malformed",
		"postgres://HOST/db?sslmode=disable;password=hunter2":                 "malformed",
		"postgres:/bide:hunter2@HOST":                                         "neither",
		"postgres//bide:hunter2@HOST":                                         "neither",
		`"postgres://bide:hunter2@HOST"`:                                      "neither",
		"bide:hunter2@HOST/db":                                                "neither",
		"host=127.0.0.1 password=hunter2":                                     "neither",
		"mysql://bide:hunter2@HOST":                                           "neither",
	} {
		_, err := durable.Open(t.Context(), strings.Replace(location, "HOST", host, 1))
		expectError(t, fmt.Errorf("%s: %w", strings.ReplaceAll(location, expected, ""), err), expected)
		if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, "hunter2") {
			t.Errorf("%s: %s", location, text)
		}
	}
	if files := readDirectory("."); len(files) > 0 {
		t.Error("a file was made")
	}
}

// A user who may not create schemas can work in a store that another set up.
func TestPostgresWithFewPrivileges(t *testing.T) {
	t.Parallel()
	location := newPostgres(t)
	name := fmt.Sprint("app", nameCounter.Add(1))
	must(openStore(t, location).DB().Exec(strings.ReplaceAll(`CREATE USER app PASSWORD 'p@ss/word';
		GRANT USAGE ON SCHEMA bide_jobs TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA bide_jobs TO app;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA bide_jobs TO app`, "app", name)))
	u := must(url.Parse(location))
	u.Scheme, u.User = "PostgreSQL", url.UserPassword(name, "p@ss/word")
	s := openStore(t, u.String()+"\n")
	task := must(durable.Register(s, "task", bide.Policy{}, returnSuccess))
	runStore(t, s)
	requireNoError(t, waitForJob(t, s, must(task.Submit(t.Context(), 0))))
}

func TestNewFileIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no such modes here")
	}
	path := filepath.Join(t.TempDir(), "jobs.db")
	store, err := durable.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, name := range []string{path, path + "-wal"} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %+v, %v", name, info, err)
		}
	}
}
