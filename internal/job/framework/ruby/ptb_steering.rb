# frozen_string_literal: true

module PtbAdapter
  # Tells ptb of a file's cases, and hears which of them must not run here. It is silent unless ptb has asked to steer.
  class Steering
    def initialize(channel)
      @channel = channel
      @dropped = {}
    end

    # A process may get a file several times, each time for other cases.
    def begin_batch
      @dropped.clear
    end

    # The block lists the cases in running order, each as a hash with a name and a group.
    def found(file, seconds = nil)
      return unless @channel.steered?

      @dropped[file] = {}
      @channel.emit(:found, file, seconds: seconds, cases: yield)
    end

    # Asks whether a case is to start now.
    def start?(file, name)
      ask(file, name)
      !dropped?(file, name)
    end

    # Asks whether any of a group's cases is still to run.
    def any_left?(file, names)
      ask(file, nil)
      names.any? { |name| !dropped?(file, name) }
    end

    def dropped?(file, name)
      @dropped.key?(file) && @dropped[file].key?(name)
    end

    private

    def ask(file, name)
      @channel.request(:ask, file, id: name).each { |dropped| @dropped[file][dropped] = true } if @dropped.key?(file)
    end
  end
end
