package cancel

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// gitLab is the part of GitLab's API that cancellation uses.
type gitLab struct{ *gitlab.Client }

// unlimited turns off the client's own pacing: a pause is kept in the index, where every host sees it.
type unlimited struct{}

func (unlimited) Wait(context.Context) error { return nil }

func newGitLab(url, token string) (*gitLab, error) {
	// A redirect would carry the token to another host.
	noRedirects := func(*http.Request, []*http.Request) error {
		return errors.New("GitLab redirects, which ptb doesn't follow; set gitlab_url to the final address")
	}
	client, err := gitlab.NewClient(token, gitlab.WithBaseURL(url), gitlab.WithoutRetries(), gitlab.WithCustomLimiter(unlimited{}),
		gitlab.WithHTTPClient(&http.Client{Timeout: 10 * time.Second, CheckRedirect: noRedirects}))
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

// fact is what the API says of a pipeline now.
type fact struct {
	Pipeline
	status  string
	updated time.Time
	void    bool // it is deleted, skipped, invalid, or not of the ref that it was asked for under
}

func (g *gitLab) pipeline(ctx context.Context, ref Ref, id int64) (fact, error) {
	p, _, err := g.Pipelines.GetPipeline(ref.Project, id, gitlab.WithContext(ctx))
	if notFound(err) {
		// A token that can't see the project gets the same answer.
		if _, _, err := g.Projects.GetProject(ref.Project, nil, gitlab.WithContext(ctx)); err != nil {
			return fact{}, fmt.Errorf("reading project %d: %w", ref.Project, err)
		}
		return fact{Pipeline: Pipeline{ID: id}, void: true}, nil
	}
	if err != nil {
		return fact{}, err
	}
	f := fact{status: p.Status, updated: value(p.UpdatedAt), Pipeline: Pipeline{
		ID: id, SHA: p.SHA, Created: value(p.CreatedAt), Source: string(p.Source), Ref: p.Ref, Tag: p.Tag,
		Project: ref.Project, MergeRequestProject: ref.Target,
	}}
	its, ok := f.ref()
	f.void = !ok || its != ref || p.Status == "skipped" || p.YamlErrors != "" || p.Status == "failed" && p.StartedAt == nil
	return f, nil
}

func (f fact) event() event {
	e := about(f.Pipeline, kindInactive)
	if e.number = f.updated.Unix(); f.void {
		e.kind = kindVoid
	} else if cancellable(f.status) {
		e.kind = kindActive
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
	if notFound(err) {
		return nil, nil
	}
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

func (g *gitLab) projects(ctx context.Context) ([]*gitlab.Project, error) {
	return allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.Project, *gitlab.Response, error) {
		return g.Projects.ListProjects(&gitlab.ListProjectsOptions{ListOptions: fullPage, Membership: new(true)}, o...)
	})
}

// spared asks whether the rules protect a branch. Older webhooks and the lists of pipelines don't say.
func (s *Service) spared(ctx context.Context, ref Ref) (bool, error) {
	if ref.Branch == "" {
		return false, nil
	}
	branch, _, err := s.gitlab.Branches.GetBranch(ref.Project, ref.Branch, gitlab.WithContext(ctx))
	if notFound(err) {
		return true, nil // it is gone, and may have been protected
	}
	return err == nil && s.rules.spares(branch.Default, branch.Protected), err
}
