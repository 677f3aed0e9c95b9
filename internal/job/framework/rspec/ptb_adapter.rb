# frozen_string_literal: true

# ptb's adapter for RSpec. RSpec starts as usual, and this replaces two of its steps: loading
# the spec files, and running their groups. Both then go on, batch by batch, inside one report.

require_relative "ptb_channel"
require_relative "ptb_ending"
require_relative "ptb_examples"
require_relative "ptb_loading_state"
require_relative "ptb_spec_files"
require_relative "ptb_steering"

module PtbAdapter
  OLDEST_RSPEC = "3.8"

  # One run of RSpec, which serves all of a node's batches.
  class Suite
    def initialize(channel, config, world, paths)
      @channel = channel
      @config = config
      @world = world
      @paths = paths
      @files = SpecFiles.new(channel)
      @examples = Examples.new(channel)
      @state = LoadingState.new
      @filters = SuiteWideFilters.new(@files, config, world)
      intercept
    end

    def load_first_batch
      @files.selection = @selection = Selection.new(@channel, @config, @paths)
      @batch = load_batch(@channel.first_batch)
    end

    # Returns RSpec's exit code.
    def run
      @passed = true
      reporter.register_listener(@examples, *Examples::NOTIFICATIONS)
      plan(@batch) # before the report starts, so that it shows a random order's seed
      reporter.report(@world.example_count(@ordered.values.flatten)) do
        @state.remember
        @started = reporter.registered_listeners(:start)
        @hooks_run = before_suite_hooks.dup
        @config.with_suite_hooks { run_batches }
      end
      Ending.expect(@channel, exit_code) unless @world.non_example_failure || @world.wants_to_quit
      exit_code
    end

    private

    def reporter
      @config.reporter
    end

    def intercept
      files = @files
      state = @state
      suite = self
      @config.backtrace_exclusion_patterns += [Regexp.new(Regexp.escape(File.join(__dir__, "ptb_")))]
      @config.define_singleton_method(:load_spec_files) { suite.load_first_batch }
      @world.example_groups.each { |group| files.record(group) }
      @world.example_groups.define_singleton_method(:<<) { |group| super(group).tap { files.record(group) } }
      # A plain run has loaded every spec file, so one may use the shared examples of another.
      @world.shared_example_group_registry.define_singleton_method(:find) do |*lookup|
        state.restored { files.look_ahead(/shared_(examples|context)/) { super(*lookup) } } unless super(*lookup)
        super(*lookup)
      end
    end

    def load_batch(files)
      batch = files.to_h do |file|
        @channel.emit(:began, file)
        [file, @files.take(file)]
      end
      @channel.refuse("--dry-run runs no example, so the job would pass untested; take it out of RSpec's options") if @config.dry_run?
      @filters.settle
      @world.instance_variable_set(:@descending_declaration_line_numbers_by_file, nil) # for a path with :LINE
      @channel.name_coverage
      name_reports
      batch
    end

    def name_reports
      @config.formatters.each do |formatter|
        output = formatter.output if formatter.class.name =~ /junit/i && formatter.respond_to?(:output)
        @channel.emit(:report, File.expand_path(output.path)) if output.respond_to?(:path) && File.file?(output.path.to_s)
      end
    end

    def plan(batch)
      @batch = batch
      @ordered = in_order(batch)
      @examples.begin_batch(batch, @ordered)
    end

    def run_batches
      return @channel.emit(:halted, text: "a before(:suite) hook") if @world.wants_to_quit

      until @batch.empty?
        @ordered.each do |file, groups|
          run_file(file, groups, @batch[file])
          return halt if @world.wants_to_quit
        end
        files = @channel.next_batch
        @state.restored { plan(files.empty? ? {} : load_batch(files)) }
        catch_up
      end
    end

    def halt
      @channel.emit(:halted, text: reporter.fail_fast_limit_met? ? "--fail-fast" : "an interrupt or a failed hook")
    end

    # The configured order, except that a file's groups stay together.
    def in_order(batch)
      files = batch.flat_map { |file, taken| (taken.groups + taken.borrowed).map { |group| [group, file] } }.to_h
      ordered = @config.ordering_registry.fetch(:global).order(files.keys).group_by { |group| files[group] }
      batch.transform_values { [] }.reject { |file, _| ordered.key?(file) }.merge(ordered)
    end

    def before_suite_hooks
      @config.instance_variable_get(:@before_suite_hooks)
    end

    # A later file may be the first to require a helper that adds formatters or before(:suite) hooks.
    def catch_up
      start = RSpec::Core::Notifications::StartNotification.new(0, 0)
      (reporter.registered_listeners(:start) - @started).each { |listener| (@started << listener).last.start(start) }
      hooks = before_suite_hooks.reject { |hook| @hooks_run.any? { |other| other.equal?(hook) } }
      return if hooks.empty?

      @hooks_run += hooks
      @config.send(:run_suite_hooks, "a `before(:suite)` hook", hooks)
    end

    # Another process may borrow a helper's group for another file, so its failure can't be retried as this file's case.
    def run_file(file, groups, taken)
      return @channel.emit(:ignored, file) if groups.empty? && !@selection.include?(file)

      @channel.emit(:began, @examples.file = file)
      began = PtbAdapter.now
      failed = []
      broken = fails_outside_examples? do
        reporter.notify_non_example_exception(taken.error, "An error occurred while loading #{relative(file)}.") if taken.error
        failed = groups.reject { |group| group.run(reporter) }
      end
      @passed &&= failed.empty?
      return unless @examples.all_ended?(groups)

      seconds = (taken.again ? 0 : taken.seconds) + PtbAdapter.now - began
      @channel.emit(broken || (failed & taken.borrowed).any? ? :broken : :finished, file, seconds: seconds)
    end

    def relative(file)
      RSpec::Core::Metadata.relative_path(file)
    end

    def fails_outside_examples?
      earlier = @world.non_example_failure
      @world.non_example_failure = false
      yield
      @world.non_example_failure
    ensure
      @world.non_example_failure ||= earlier
    end

    def exit_code
      return @passed ? 0 : @config.failure_exit_code unless @world.non_example_failure

      (@config.error_exit_code if @config.respond_to?(:error_exit_code)) || @config.failure_exit_code
    end
  end

  # Takes over the first runner of a process. One that a test starts is left alone.
  module Runner
    class << self
      attr_accessor :channel
    end

    def run(*)
      return super if Runner.channel

      channel = Runner.channel = Channel.new
      channel.open("RSpec")
      channel.need_version("RSpec", RSpec::Core::Version::STRING, OLDEST_RSPEC)
      suite = Suite.new(channel, @configuration, @world, Array(@options.options[:files_or_directories_to_run]))
      define_singleton_method(:run_specs) { |_groups| suite.run }
      super
    end
  end

  if FOLDER && defined?(RSpec::Core::Runner) # ruby -r comes before RUBYOPT
    RSpec::Core::Runner.prepend(Runner)
  elsif FOLDER
    TracePoint.trace(:class) do |trace|
      next unless name_of(trace.self) == "RSpec::Core::Runner"

      trace.self.prepend(Runner)
      trace.disable
    end
  end
end
