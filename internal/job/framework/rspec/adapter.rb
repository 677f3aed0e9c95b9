# frozen_string_literal: true

# ptb's adapter for RSpec. RSpec starts as usual, and this replaces two of its steps: loading
# the spec files, and running their groups. Both then go on, batch by batch, inside one report.

require_relative "ptb_channel"

module PtbAdapter
  OLDEST_RSPEC = "3.8"

  # Says which of the run's files RSpec's own configuration selects.
  class Selection
    def initialize(channel, config, paths)
      @config = config
      config.files_or_directories_to_run = config.default_path if paths.empty?
      @selected = table(config.files_to_run)
      @only_selected = channel.usual_glob? || paths.any?
      folders = config.exclude_pattern.empty? ? [] : [config.default_path, "."]
      @excluded = table(folders.flat_map { |folder| config.send(:get_matching_files, folder, config.exclude_pattern) })
      @pattern_rules = config.pattern != config.class.new.pattern
      @folder = "#{PtbAdapter.canonical(File.expand_path(config.default_path))}/"
      channel.check_usual_glob("RSpec", @selected.keys)
    end

    # The job's own glob can add files of which the configuration says nothing, such as those outside spec/.
    def include?(file)
      return true if @selected.key?(file)

      !(@only_selected || @excluded.key?(file) || (@pattern_rules && file.start_with?(@folder)))
    end

    private

    def table(paths)
      paths.to_h { |path| [PtbAdapter.canonical(path), true] }
    end
  end

  # Loads spec files, and knows which file each top-level group runs with.
  class SpecFiles
    Loaded = Struct.new(:groups, :seconds, :error)

    def initialize(channel)
      @channel = channel
      @groups = Hash.new { |groups, file| groups[file] = [] }
      @loaded = {}
      @mentions = {}
      @boot_groups = []
      @unlisted = []
      @loading = 0
      @selection = nil
    end

    attr_writer :selection

    # Hears of each top-level group. If one spec file has required another, the group is the latter's.
    def record(group)
      @first_group_at ||= PtbAdapter.now
      file = PtbAdapter.loading_file
      if !@selection
        (@channel.listed?(file) ? @groups[file] : @boot_groups) << group
      elsif @loading.positive? # otherwise an example has defined it, for its own use
        (@channel.listed?(file) && @selection.include?(file) ? @groups[file] : @unlisted) << group
      end
    end

    # Loads a file of this node's batch. Every node has the groups that --require
    # defines, so those run with the first file of the whole run.
    def take(file)
      loaded = @selection.include?(file) ? load_once(file) : Loaded.new([], 0)
      loaded.groups = (loaded.error ? [] : @groups[file]) + @unlisted.slice!(0..-1)
      loaded.groups += @boot_groups if file == @channel.all.first
      loaded
    end

    # Loads files ahead, whichever node will run them, until the block is satisfied.
    def look_ahead(mentioning = nil)
      @channel.all.each do |file|
        next if @loaded.key?(file) || !@selection.include?(file) || (mentioning && !mentions?(file, mentioning))

        outside_any_group { load_once(file) }
        break if block_given? && yield
      end
    end

    private

    def mentions?(file, pattern)
      @mentions.fetch([file, pattern]) { |key| @mentions[key] = File.file?(file) && pattern.match?(File.binread(file)) }
    end

    def outside_any_group
      state = RSpec::Support.thread_local_data
      inside = state.delete(:in_example_group)
      yield
    ensure
      state[:in_example_group] = inside if inside
    end

    def load_once(file)
      @loaded.fetch(file) do
        @loaded[file] = loaded = Loaded.new([], 0)
        loaded.seconds = seconds_without_boot { load(file) } unless @groups[file].any? && $LOADED_FEATURES.include?(file)
        RSpec.configuration.loaded_spec_files << file
        loaded
      rescue RSpec::Support::AllExceptionsExceptOnesWeMustNotRescue => e
        loaded.error = e
        loaded
      end
    end

    # What a file requires above its first group, such as rails_helper, is paid once by the node.
    def seconds_without_boot
      features = $LOADED_FEATURES.size
      began = PtbAdapter.now
      @first_group_at = nil
      @loading += 1
      yield
      began = @first_group_at || PtbAdapter.now if $LOADED_FEATURES.size > features
      PtbAdapter.now - began
    ensure
      @loading -= 1
    end
  end

  # Some filters apply only if an example somewhere in the suite matches them. A node
  # loads only its own files, so it first loads those that could hold such an example.
  class SuiteWideFilters
    FOCUS = /^\s*(RSpec\.)?(f(it|describe|context|specify|example|feature|scenario)|focus)[ ({]|:focus\b|\bfocus:/.freeze

    def initialize(files, config, world)
      @files = files
      @config = config
      @world = world
      @settled = nil
    end

    def settle
      @files.look_ahead(FOCUS) unless @settled
      rules = @config.inclusion_filter.rules
      drop_unmatched(rules) if run_all_if_unmatched? && rules != @settled
      @settled = rules.dup
    end

    private

    # RSpec 4 has no such setting.
    def run_all_if_unmatched?
      @config.respond_to?(:run_all_when_everything_filtered?) && @config.run_all_when_everything_filtered? && !@config.only_failures?
    end

    def drop_unmatched(rules)
      @checked = 0
      return if rules.empty? || match?

      @files.look_ahead { match? } unless rules.keys == [:focus]
      rules.clear unless @matched
    end

    def match?
      groups = @world.example_groups.drop(@checked)
      @checked += groups.size
      @matched = @config.filter_manager.prune(groups.flat_map(&:descendants).flat_map(&:examples)).any?
    end
  end

  # One run of RSpec, which serves all of a node's batches.
  class Suite
    OUTCOMES = { example_passed: :passed, example_failed: :failed, example_pending: :skipped }.freeze

    def initialize(channel, config, world, paths)
      @channel = channel
      @config = config
      @world = world
      @paths = paths
      @files = SpecFiles.new(channel)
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
      reporter.register_listener(self, :example_started, *OUTCOMES.keys)
      groups = in_order(@batch).values.flatten # before the report starts, so that it shows a random order's seed
      reporter.report(@world.example_count(groups)) do
        @started = reporter.registered_listeners(:start)
        @hooks_run = before_suite_hooks.dup
        @config.with_suite_hooks { run_batches }
      end
      exit_code
    end

    def example_started(notification)
      @channel.emit(:began, @file, id: notification.example.id)
    end

    OUTCOMES.each do |name, outcome|
      define_method(name) { |notification| @channel.emit(outcome, @file, id: notification.example.id) }
    end

    private

    def reporter
      @config.reporter
    end

    def intercept
      files = @files
      suite = self
      @config.backtrace_exclusion_patterns += [/ptb_adapter\.rb/]
      @config.define_singleton_method(:load_spec_files) { suite.load_first_batch }
      @world.example_groups.each { |group| files.record(group) }
      @world.example_groups.define_singleton_method(:<<) { |group| super(group).tap { files.record(group) } }
      # A plain run has loaded every spec file, so one may use the shared examples of another.
      @world.shared_example_group_registry.define_singleton_method(:find) do |*lookup|
        files.look_ahead(/shared_(examples|context)/) { super(*lookup) } unless super(*lookup)
        super(*lookup)
      end
    end

    def load_batch(files)
      batch = files.to_h do |file|
        @channel.emit(:began, file)
        [file, @files.take(file)]
      end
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

    def run_batches
      return @channel.emit(:halted, text: "a before(:suite) hook") if @world.wants_to_quit

      until @batch.empty?
        in_order(@batch).each do |file, groups|
          run_file(file, groups, @batch[file])
          return halt if @world.wants_to_quit
        end
        files = @channel.next_batch
        @batch = files.empty? ? {} : load_batch(files)
        catch_up
      end
    end

    def halt
      @channel.emit(:halted, text: reporter.fail_fast_limit_met? ? "--fail-fast" : "an interrupt or a failed hook")
    end

    # The configured order, except that a file's groups stay together.
    def in_order(batch)
      files = batch.flat_map { |file, loaded| loaded.groups.map { |group| [group, file] } }.to_h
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
      return if hooks.empty? || @config.dry_run?

      @hooks_run += hooks
      @config.send(:run_suite_hooks, "a `before(:suite)` hook", hooks)
    end

    def run_file(file, groups, loaded)
      return @channel.emit(:ignored, file) if groups.empty? && !@selection.include?(file)

      @channel.emit(:began, @file = file)
      began = PtbAdapter.now
      broken = fails_outside_examples? do
        reporter.notify_non_example_exception(loaded.error, "An error occurred while loading #{relative(file)}.") if loaded.error
        groups.each { |group| @passed = false unless group.run(reporter) }
      end
      return unless groups.flat_map(&:descendant_filtered_examples).all? { |example| example.execution_result.status }

      @channel.emit(broken ? :broken : :finished, file, seconds: loaded.seconds + PtbAdapter.now - began)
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
