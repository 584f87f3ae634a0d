// Package hub fetches models from the Hugging Face Hub, or from a mirror of it. It
// keeps them in the cache of Python's huggingface_hub, so the two share files.
//
// It reads HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE on every call.
//
// Invariants:
//   - A file gets its name in the cache only once it is whole and checked.
//   - A branch or tag moves to a commit only once a fetch from that commit is complete.
//   - Every name that becomes part of a path has been checked, whoever gave it.
//   - The token goes only to the endpoint's own scheme, host and port.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// An Option changes what Fetch fetches.
type Option func(*request)

// Revision chooses a branch, a tag or a commit. The default is "main". The last
// element of the folder that Fetch returns is a commit, so
// Revision(filepath.Base(dir)) adds files to that folder.
func Revision(name string) Option { return func(r *request) { r.revision = name } }

// Files fetches the named files in place of the usual ones. A name is a path within
// the repository, such as "onnx/model.onnx". One that is absent is an error.
func Files(names ...string) Option {
	return func(r *request) { r.named, r.required = true, append(r.required, names...) }
}

// Optional is Files for those that may be absent. Look in the folder to see which came.
func Optional(names ...string) Option {
	return func(r *request) { r.named, r.optional = true, append(r.optional, names...) }
}

type request struct {
	model, revision    string
	named              bool
	required, optional []string
}

// Fetch downloads what the cache lacks of a model, such as "openai-community/gpt2",
// and returns the folder that has its files, all from one commit. Other programs share
// the folder, so do not write to it.
//
// By default it fetches the configuration, the tokenizer's and preprocessor's files,
// the weights in safetensors or else pytorch_model.bin, and the modules of a
// sentence-transformers model. If the server cannot be reached, it returns what was fetched before.
//
// The error matches fs.ErrNotExist if the model, the revision or a file was not found,
// and fs.ErrPermission if access was refused. Goroutines and processes may fetch at once.
func Fetch(name string, options ...Option) (dir string, err error) {
	r := request{model: name}
	for _, option := range options {
		option(&r)
	}
	r.revision = cmp.Or(r.revision, "main")

	call := callctx.Current()
	call.Check()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func(interrupted <-chan struct{}) {
		select {
		case <-interrupted:
			cancel()
		case <-ctx.Done():
		}
	}(call.Done())

	dir, err = r.fetch(ctx)
	if ctx.Err() != nil {
		call.Unwind()
	}
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", name, err)
	}
	return dir, nil
}

func (r *request) fetch(ctx context.Context) (string, error) {
	if err := r.check(); err != nil {
		return "", err
	}
	env, err := readEnvironment()
	if err != nil {
		return "", err
	}
	repo := newRepository(env, r.model)
	cached := &cachedSnapshot{repo: repo, commit: repo.commitOf(r.revision)}
	lack := errors.New("it is not in the cache")
	if cached.commit != "" {
		lack = r.choose(cached)
	}
	settled := lack == nil && !cached.unsure
	switch {
	case lack != nil && callctx.Dry() != nil:
		callctx.Refuse(fmt.Sprintf("it would download %s; call hub.Fetch in a cell of its own first", r.model))
	case lack == nil && (env.offline || callctx.Dry() != nil), settled && isCommit(r.revision):
		return repo.snapshot(cached.commit), nil
	case env.offline:
		return "", fmt.Errorf("%w, and HF_HUB_OFFLINE forbids downloads%s", lack, r.otherCommits(repo, cached.commit))
	}

	server, err := newServer(env, r.model)
	if err != nil {
		return "", err
	}
	defer server.close()
	// The more the cache has, the less it is worth waiting for a network that may be down.
	tries := maxTries
	if settled {
		tries = 1
	} else if lack == nil {
		tries = 3
	}
	commit, err := server.resolve(ctx, r.revision, r.landmarks(), tries)
	switch _, unreachable := errors.AsType[*transient](err); {
	case err != nil && lack == nil && (unreachable || cached.found) && !errors.Is(err, errNoRevision):
		return repo.snapshot(cached.commit), nil
	case err != nil:
		return "", fmt.Errorf("%w%s", err, r.otherCommits(repo, cached.commit))
	}

	remote := &remoteSnapshot{ctx: ctx, server: server, repo: repo, commit: commit, wanted: map[string]file{}}
	if err := r.choose(remote); err != nil {
		return "", err
	}
	if err := remote.download(); err != nil {
		return "", err
	}
	return repo.snapshot(commit), repo.point(r.revision, commit)
}

func (r *request) check() error {
	if !isModelName(r.model) {
		return errors.New(`that is not the name of a model, which looks like "openai-community/gpt2"`)
	}
	if !isPath(r.revision) {
		return fmt.Errorf("%q is not the name of a branch, a tag or a commit", r.revision)
	}
	names := slices.Concat(r.required, r.optional)
	if r.named && len(names) == 0 {
		return errors.New("no file is named; for the usual files, leave out hub.Files and hub.Optional")
	}
	for _, name := range names {
		if !isPath(name) {
			return fmt.Errorf(`%q is not the name of a file in a repository, such as "onnx/model.onnx"`, name)
		}
	}
	return nil
}

// landmarks are files of which the repository very likely has one.
func (r *request) landmarks() []string {
	return slices.Concat(r.required[:min(1, len(r.required))], []string{"config.json", "README.md", ".gitattributes"},
		r.optional, []string{"modules.json", singleWeights, weightsIndex, torchWeights})
}

// otherCommits is advice for when the revision's commit is not in the cache, but
// another is. Nothing tells which branch that came from, so the user has to choose it.
func (r *request) otherCommits(repo repository, except string) string {
	for _, commit := range repo.commits() {
		if other := (&cachedSnapshot{repo: repo, commit: commit}); commit != except && r.choose(other) == nil && other.found {
			return fmt.Sprintf("; the cache has it at another commit, which hub.Revision(%q) gives", commit)
		}
	}
	return ""
}
