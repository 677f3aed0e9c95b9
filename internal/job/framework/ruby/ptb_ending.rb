# frozen_string_literal: true

module PtbAdapter
  # Tells ptb, after every other at_exit hook, that nothing but cases has failed.
  module Ending
    class << self
      # The framework has seen no failure outside its cases, and is about to exit with this status.
      def expect(channel, status)
        @channel = channel
        @status = status
        watch unless @watching # with ruby -rminitest/autorun, the tests run after the first hook
      end

      def watch
        @watching = true
        at_exit do
          @watching = false
          @channel.emit(:clean) if @channel && failures($!) == [@status] - [0] # rubocop:disable Style/SpecialGlobalVars
        end
      end

      private

      # What a hook raises has the earlier exit as its cause, so the chain holds every failure.
      def failures(error)
        return [] unless error
        return [error] unless error.is_a?(SystemExit)

        failures(error.cause) + (error.success? || repeated_by_simplecov?(error) ? [] : [error.status])
      end

      def repeated_by_simplecov?(error)
        error.cause.is_a?(SystemExit) && error.cause.status == error.status && error.backtrace.to_a.first.to_s.include?("/simplecov")
      end
    end

    watch if FOLDER
  end
end
