package cancel

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// gitLab is the part of GitLab's API that cancellation uses.
type gitLab struct{ *gitlab.Client }

// unlimited turns off the client's own pacing: a pause is kept in the index, where every host sees it.
type unlimited struct{}

func (unlimited) Wait(context.Context) error { return nil }

// httpClient follows no redirect, which would carry the token to another host.
var httpClient = &http.Client{Timeout: 10 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error {
	return errors.New("GitLab redirects, which ptb doesn't follow; set gitlab_url to the final address")
}}

func newGitLab(url, token string) (*gitLab, error) {
	client, err := gitlab.NewClient(token, gitlab.WithBaseURL(url), gitlab.WithoutRetries(), gitlab.WithCustomLimiter(unlimited{}), gitlab.WithHTTPClient(httpClient))
	return &gitLab{client}, err
}

// allPages follows page numbers, never the links in an answer.
func allPages[T any](ctx context.Context, list func(...gitlab.RequestOptionFunc) ([]T, *gitlab.Response, error)) (all []T, err error) {
	for page := int64(1); page > 0; {
		rows, response, err := list(gitlab.WithContext(ctx), gitlab.WithOffsetPaginationParameters(page))
		if err != nil {
			return nil, err
		}
		if all = append(all, rows...); response.NextPage <= page {
			break
		}
		page = response.NextPage
	}
	return all, nil
}

var fullPage = gitlab.ListOptions{PerPage: 100}

func notFound(err error) bool { return errors.Is(err, gitlab.ErrNotFound) }

// refused reports whether GitLab denies the token this one thing, or hides it. Other calls may still work.
func refused(err error) bool { return notFound(err) || gitlab.HasStatusCode(err, http.StatusForbidden) }

// pause is how long to leave GitLab alone after an error.
func pause(err error) time.Duration {
	if refusal, ok := errors.AsType[*gitlab.ErrorResponse](err); ok && refusal.StatusCode == http.StatusTooManyRequests {
		if seconds, err := strconv.Atoi(refusal.Response.Header.Get("Retry-After")); err == nil {
			return time.Duration(min(max(seconds, 1), 3600)) * time.Second
		}
		return time.Minute
	}
	return 15 * time.Second // a pipeline may be cancelled five times a minute
}

// pipelineState is what the API or a webhook says of a pipeline.
type pipelineState struct {
	Pipeline
	status  string
	updated time.Time
	void    bool // it is skipped or invalid
	gone    bool // it is deleted, or not of the ref that it was asked for under
}

// missing tells something that was deleted from a project that the token can't see, since both answer 404.
func (g *gitLab) missing(ctx context.Context, project int64, err error) (bool, error) {
	if !notFound(err) {
		return false, err
	}
	if _, _, err := g.Projects.GetProject(project, nil, gitlab.WithContext(ctx)); err != nil {
		return false, fmt.Errorf("reading project %d: %w", project, err)
	}
	return true, nil
}

func (g *gitLab) pipeline(ctx context.Context, ref Ref, id int64) (pipelineState, error) {
	gone := pipelineState{Pipeline: Pipeline{ID: id}, gone: true}
	p, _, err := g.Pipelines.GetPipeline(ref.Project, id, gitlab.WithContext(ctx))
	if deleted, err := g.missing(ctx, ref.Project, err); deleted || err != nil {
		return gone, err
	}
	state := pipelineState{status: p.Status, updated: value(p.UpdatedAt), Pipeline: Pipeline{
		ID: id, SHA: p.SHA, BeforeSHA: p.BeforeSHA, Created: value(p.CreatedAt), Source: string(p.Source), Ref: p.Ref, Tag: p.Tag,
		Project: ref.Project, MergeRequest: ref.MergeRequest, MergeRequestProject: ref.Target,
	}}
	state.void = p.Status == "skipped" || p.YamlErrors != "" || p.Status == "failed" && p.StartedAt == nil
	its, ok := state.ref()
	if its.Instance = ref.Instance; !ok || its != ref {
		return gone, nil
	}
	// A pipeline in a fork doesn't say which merge request it is for, so the merge request must list it.
	if ref.MergeRequest != 0 && (ref.Target != ref.Project || !strings.HasPrefix(p.Ref, mergeRequestRefs)) {
		rows, err := g.pipelinesOf(ctx, ref)
		if err != nil || !slices.ContainsFunc(rows, func(row *gitlab.PipelineInfo) bool { return row.ID == id }) {
			return gone, err
		}
	}
	if state.mergedResults() {
		merge, _, err := g.Commits.GetCommit(ref.Project, p.SHA, nil, gitlab.WithContext(ctx))
		if err != nil && !notFound(err) {
			return gone, err
		}
		if err == nil && len(merge.ParentIDs) == 2 {
			state.SourceSHA = merge.ParentIDs[1]
		}
	}
	return state, nil
}

func (p pipelineState) event() event {
	e := about(p.Pipeline, kindInactive)
	e.AsOf = p.updated.Unix()
	switch {
	case p.gone:
		e.Kind = kindGone
	case p.void:
		e.Kind = kindVoid
	case cancellable(p.status):
		e.Kind = kindActive
	}
	return e
}

func value(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}

// pipelinesOf lists a ref's recent pipelines, and perhaps others: a tag's, a merge train's, another project's.
func (g *gitLab) pipelinesOf(ctx context.Context, ref Ref) ([]*gitlab.PipelineInfo, error) {
	if ref.MergeRequest == 0 {
		return g.listPipelines(ctx, ref.Project, gitlab.ListProjectPipelinesOptions{Ref: &ref.Branch, Source: new(sourcePush)})
	}
	rows, err := allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.PipelineInfo, *gitlab.Response, error) {
		return g.MergeRequests.ListMergeRequestPipelines(ref.Target, ref.MergeRequest, o...)
	})
	_, err = g.missing(ctx, ref.Target, err)
	return rows, err
}

func (g *gitLab) listPipelines(ctx context.Context, project int64, filter gitlab.ListProjectPipelinesOptions) ([]*gitlab.PipelineInfo, error) {
	filter.ListOptions, filter.UpdatedAfter = fullPage, new(time.Now().AddDate(0, 0, -8))
	return allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.PipelineInfo, *gitlab.Response, error) {
		return g.Pipelines.ListProjectPipelines(project, &filter, o...)
	})
}

func (g *gitLab) jobs(ctx context.Context, project, pipeline int64) ([]*gitlab.Job, error) {
	return allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.Job, *gitlab.Response, error) {
		return g.Jobs.ListPipelineJobs(project, pipeline, &gitlab.ListJobsOptions{ListOptions: fullPage, IncludeRetried: new(true)}, o...)
	})
}

func (g *gitLab) triggers(ctx context.Context, project, pipeline int64) ([]*gitlab.Bridge, error) {
	return allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.Bridge, *gitlab.Response, error) {
		//nolint:staticcheck // GitLab before 19.2 has only this route
		return g.Jobs.ListPipelineBridges(project, pipeline, &gitlab.ListJobsOptions{ListOptions: fullPage}, o...)
	})
}

// projects lists those in which the token has at least the given role, whether directly, by a group, or by a group that they are shared with.
func (g *gitLab) projects(ctx context.Context, role gitlab.AccessLevelValue) ([]*gitlab.Project, error) {
	return allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.Project, *gitlab.Response, error) {
		return g.Projects.ListProjects(&gitlab.ListProjectsOptions{ListOptions: fullPage, Membership: new(true), MinAccessLevel: &role}, o...)
	})
}

// mergeRequestsFrom lists the open merge requests that a fork's branch has sent to the fork's parent.
func (g *gitLab) mergeRequestsFrom(ctx context.Context, fork *gitlab.Project, branch string) ([]*gitlab.BasicMergeRequest, error) {
	filter := &gitlab.ListProjectMergeRequestsOptions{ListOptions: fullPage, SourceBranch: &branch, State: new("opened")}
	rows, err := allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.BasicMergeRequest, *gitlab.Response, error) {
		return g.MergeRequests.ListProjectMergeRequests(fork.ForkedFromProject.ID, filter, o...)
	})
	return slices.DeleteFunc(rows, func(row *gitlab.BasicMergeRequest) bool { return row.SourceProjectID != fork.ID }), err
}

// head returns the commit that a ref is at. It also says whether the rules spare the ref, which older webhooks and the
// lists of pipelines don't show. A ref that is deleted is spared, since it may have been protected.
func (g *gitLab) head(ctx context.Context, ref Ref, rules Rules) (sha string, spared bool, err error) {
	if ref.MergeRequest != 0 {
		request, _, err := g.MergeRequests.GetMergeRequest(ref.Target, ref.MergeRequest, nil, gitlab.WithContext(ctx))
		if deleted, err := g.missing(ctx, ref.Target, err); deleted || err != nil {
			return "", deleted, err
		}
		return request.SHA, false, nil
	}
	branch, _, err := g.Branches.GetBranch(ref.Project, ref.Branch, gitlab.WithContext(ctx))
	if deleted, err := g.missing(ctx, ref.Project, err); deleted || err != nil {
		return "", deleted, err
	}
	if branch.Commit != nil {
		sha = branch.Commit.ID
	}
	return sha, rules.spares(branch.Default, branch.Protected), nil
}
