# frozen_string_literal: true

module PtbAdapter
  # Names the examples, reports their outcomes, and keeps those that ptb has dropped from starting.
  class Examples
    NOTIFICATIONS = %i[example_started example_passed example_pending example_failed].freeze

    def initialize(channel)
      @channel = channel
      @steering = Steering.new(channel)
      @names = {}.compare_by_identity
      @file = nil
    end

    attr_writer :file

    # Takes what SpecFiles has given for each file, and the same files' groups in running order.
    def begin_batch(batch, ordered)
      @steering.begin_batch
      batch.each do |file, taken|
        taken.groups.each.with_index(1) { |group, position| adopt(file, group, position) }
        next if taken.error

        @steering.found(file, taken.seconds) { (ordered[file] & taken.groups).flat_map { |group| cases_of(group) } }
      end
    end

    def start?(example)
      @steering.start?(@file, name_of(example))
    end

    def any_left?(group)
      @steering.any_left?(@file, group.descendant_filtered_examples.lazy.map { |example| name_of(example) })
    end

    def all_ended?(groups)
      examples = groups.flat_map(&:descendant_filtered_examples)
      examples.all? { |example| example.execution_result.status || @steering.dropped?(@file, name_of(example)) }
    end

    def example_started(notification)
      emit(:began, notification)
    end

    def example_passed(notification)
      emit(:passed, notification)
    end

    def example_pending(notification)
      emit(:skipped, notification)
    end

    def example_failed(notification)
      message = PtbAdapter.text(notification.fully_formatted(nil)).gsub(/\e\[[\d;]*m|^ {2,5}/, "").strip
      emit(:failed, notification, "#{PtbAdapter.text(notification.example.location)}: #{message}")
    end

    private

    def emit(kind, notification, text = nil)
      @channel.emit(kind, @file, id: name_of(notification.example), text: text)
    end

    def name_of(example)
      @names[example] || example.id
    end

    # A name is like RSpec's id, except that it counts within the spec file, whatever else this node has loaded.
    # An id is only a position, so the description follows. It shows if two nodes define the examples in different orders.
    def adopt(file, group, position)
      path = @channel.relative(file)
      path = path == file ? File.basename(file) : "./#{path}"
      group.descendant_filtered_examples.each do |example|
        id = "#{path}[#{example.metadata[:scoped_id].sub(/\A\d+/, position.to_s)}]"
        @names[example] ||= "#{id} #{@channel.case_name(example.metadata[:full_description])}".rstrip
        example.extend(example_guard) if @channel.steered?
      end
      group.extend(group_guard) if @channel.steered? # its nested groups are its subclasses
    end

    # Metadata is inherited, so the outermost group with `order: :defined` is the one that says so itself.
    def cases_of(group, serial = nil)
      first = group.descendant_filtered_examples.first
      return [] unless first

      serial ||= name_of(first) if group.metadata[:order] == :defined
      order = group.ordering_strategy
      own = order.order(group.filtered_examples).map { |example| { name: name_of(example), group: serial } }
      own + order.order(group.children).flat_map { |child| cases_of(child, serial) }
    end

    # The last two methods end an example whose before(:context) hook has failed or skipped.
    def example_guard
      examples = self
      @example_guard ||= Module.new do
        %i[run fail_with_exception skip_with_exception].each do |step|
          define_method(step) { |*args| examples.start?(self) ? super(*args) : true }
        end
      end
    end

    def group_guard
      examples = self
      @group_guard ||= Module.new { define_method(:run) { |*args| examples.any_left?(self) ? super(*args) : true } }
    end
  end
end
