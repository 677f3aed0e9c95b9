# frozen_string_literal: true

module PtbAdapter
  # Says which of the run's files RSpec's own configuration selects.
  class Selection
    def initialize(channel, config, paths)
      @config = config
      config.files_or_directories_to_run = config.default_path if paths.empty?
      @selected = table(config.files_to_run)
      @only_selected = paths.any?
      folders = config.exclude_pattern.empty? ? [] : [config.default_path, "."]
      @excluded = table(folders.flat_map { |folder| config.send(:get_matching_files, folder, config.exclude_pattern) })
      @pattern_rules = config.pattern != config.class.new.pattern
      @folder = "#{PtbAdapter.canonical(File.expand_path(config.default_path))}/"
      @usual_folder = PtbAdapter.text("#{File.realpath(Dir.pwd)}/spec/")
      channel.name_unlisted(@selected.keys)
    end

    # The job's own glob can add files of which the configuration says nothing, such as those outside spec/.
    def include?(file)
      return true if @selected.key?(file)
      return false if file.start_with?(@usual_folder) && file.end_with?("_spec.rb") # as when --default-path is a part of spec/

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
    # The groups are the same on every node. The borrowed ones are of helpers that this file was the first to require here.
    Taken = Struct.new(:groups, :borrowed, :seconds, :error, :again)

    def initialize(channel)
      @channel = channel
      @groups = Hash.new { |groups, file| groups[file] = [] }
      @loaded = {}
      @taken = {}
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
      loaded = @selection.include?(file) ? load_once(file) : Loaded.new(@groups[file], 0)
      groups = file == @channel.all.first ? loaded.groups + @boot_groups : loaded.groups
      @taken[file] = Taken.new(groups, @unlisted.slice!(0..-1), loaded.seconds, loaded.error, @taken.key?(file))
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
        loaded.groups = @groups[file].dup # a later file that requires this one defines them a second time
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
end
